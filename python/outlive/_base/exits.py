"""How the commands that are written in Python end."""

import os
import signal
import sys
from collections.abc import Callable

from .errors import Error


def exit_status(name: str, run: Callable[[], int], *, hint: str = "", failure: int = 1) -> int:
    """Runs the command `outlive NAME`, and turns an interruption or an error into a message.

    `hint` follows the message of an interruption, and `failure` is the status after an error.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run()
    except KeyboardInterrupt:
        print(f"outlive {name}: interrupted{hint}", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        print(f"outlive {name}: {error}", file=sys.stderr)
        return failure
