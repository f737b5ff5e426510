"""Tells the library where wheels are installed, since it loads NVIDIA's libraries and OpenBLAS.

They need not lie beside this package: an environment may also see the system's or the user's.
"""

import os
import sys

_PACKAGES = ("nvidia", "cutensor", "scipy_openblas32")


def _folders() -> list[str]:
    return [
        os.path.abspath(folder)
        for folder in sys.path
        if isinstance(folder, str)
        and any(os.path.isdir(os.path.join(folder, package)) for package in _PACKAGES)
    ]


# Workers and the `outlive` command inherit it. It stays out of `os.environ`, so it survives
# code that saves and restores that.
os.putenv("OUTLIVE_PYTHON_PATH", os.pathsep.join(_folders()))
