"""Runs unchanged Python code in a device's workers."""

from .fork_server import ForkServer
from .supervised import CallFuture, Method, Supervised, supervise

__all__ = ["CallFuture", "ForkServer", "Method", "Supervised", "supervise"]
