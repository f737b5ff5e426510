"""OpenAI's requests and responses as JSON, apart from HTTP."""
