"""The HTTP server of `outlive serve`. Only this folder needs aiohttp."""
