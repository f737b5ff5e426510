"""One exception class for each kind of error."""

from typing import ClassVar

import numpy as np

from .. import _core

__all__ = [
    "AbortedError",
    "CancelledError",
    "ClosedError",
    "CompileError",
    "DeadlineExceededError",
    "DeviceFailedError",
    "DeviceLostError",
    "Error",
    "FaultError",
    "InvalidArgumentError",
    "InvalidDataError",
    "LibraryError",
    "NumericalError",
    "OutOfMemoryError",
    "OverloadedError",
    "RemoteError",
    "RunLimitError",
    "StaleBufferError",
    "UnavailableError",
    "UnsupportedError",
    "WouldDeadlockError",
]


class Error(Exception):
    """This is the base class of every failure in Outlive.

    A caller's mistake is raised at the call. Whatever happens later is raised by the future of the
    work, and by each read of what that work should have written.

    A message starts with the call that you wrote, as in "vstack: cannot join the shapes". That of a
    failed or stale array starts with the call that read it, and ends with the first cause.
    """

    kind: ClassVar[str] = "exception"

    may_have_run = False
    """False if the job certainly never started, so that repeating it repeats no effect."""


class InvalidArgumentError(Error, ValueError):
    """The caller made a mistake."""

    kind = "invalid_argument"


class UnsupportedError(Error, TypeError):
    """The request is valid, but Outlive or this backend does not serve it."""

    kind = "unsupported"


class UnavailableError(Error):
    """A driver, device or library is missing, or did not start."""

    kind = "unavailable"


class OutOfMemoryError(Error, MemoryError):
    """Device or pinned memory ran out."""

    kind = "out_of_memory"


class CompileError(Error):
    """A kernel did not compile. The message holds the compiler's log."""

    kind = "compile_error"


class LibraryError(Error):
    """A library or the driver refused a command. The device is unharmed."""

    kind = "library_error"


class NumericalError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or an iteration failed."""

    kind = "numerical"


class InvalidDataError(Error):
    """What an array or a file holds is not allowed, such as an index out of range."""

    kind = "invalid_data"


class FaultError(Error):
    """This job's kernel faulted."""

    kind = "fault"


class RunLimitError(Error):
    """This job passed its run limit."""

    kind = "timeout"


class DeadlineExceededError(Error):
    """The job had not finished by its deadline."""

    kind = "deadline_exceeded"


class CancelledError(Error):
    """The future was cancelled, or its job was never submitted."""

    kind = "cancelled"


class DeviceLostError(Error):
    """The worker was lost, and this job could not be run again."""

    kind = "device_lost"


class StaleBufferError(Error):
    """An input has not been overwritten since a worker was lost."""

    kind = "stale_buffer"


class DeviceFailedError(Error):
    """The device refuses work, either during a cool-down or for good."""

    kind = "device_failed"


class ClosedError(Error):
    """The device was closed, or belongs to the process that this one was forked from."""

    kind = "closed"


class WouldDeadlockError(Error):
    """The wait is for work that cannot start until the waiter goes on."""

    kind = "would_deadlock"


class OverloadedError(Error):
    """A queue was full, so the request was refused."""

    kind = "overloaded"


class AbortedError(Error):
    """The epoch of this collective has ended, so all ranks must call `World.rebuild`."""

    kind = "aborted"


class RemoteError(Error):
    """A supervised target raised an exception, whose traceback is in the message.

    The error of a call is also an instance of that exception's class.
    """

    kind = "exception"


_BY_KIND = {each.kind: each for each in Error.__subclasses__()}
_core.raise_as(_BY_KIND)


def of_kind(kind: str, message: str, may_have_run: bool) -> Error:
    error = _BY_KIND[kind](message)
    error.may_have_run = may_have_run
    return error
