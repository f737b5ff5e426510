"""What to say of a Triton that this package cannot use."""

from ..._base.errors import UnsupportedError

CURE = "install a Triton from 3.6 to 3.9"


def cannot_drive(why: str) -> UnsupportedError:
    """The error for a Triton whose insides are not as this package knows them."""
    import triton

    return UnsupportedError(f"Outlive cannot drive Triton {triton.__version__}: {why}; {CURE}")
