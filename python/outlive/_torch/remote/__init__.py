"""Runs unchanged Python code in a device's workers."""

from .caller import CallFuture
from .fork_server import ForkServer
from .supervised import Method, Supervised, supervise

__all__ = ["CallFuture", "ForkServer", "Method", "Supervised", "supervise"]
