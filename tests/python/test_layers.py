"""scripts/layers.py, which the lint runs on the project, here runs on small trees."""

import subprocess
import sys

import pytest
from support import ROOT

GOOD = {
    "src/core/a.hpp": '#include <vector>\n#include "math/b.hpp"\n// #include "device/c.hpp"',
    "src/device/c.hpp": '#include "core/a.hpp"',
    "src/worker/main/main.cpp": '#include "service/d.hpp"',
    "python/outlive/__init__.py": "from ._arrays.b import *",
    "python/outlive/_device/__init__.py": "",
    "python/outlive/_device/a.py": "from .. import _core\n"
    "if TYPE_CHECKING:\n  from .._arrays import b",
    "python/outlive/_arrays/__init__.py": "",
    "python/outlive/_arrays/b.py": "import numpy\nfrom .._device import a\nfrom . import c",
    "python/outlive/_arrays/c.py": "from .d import name",
    "python/outlive/_arrays/d.py": "",
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/layers.py", root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_a_tree_that_depends_one_way_passes(tmp_path):
    assert check(tmp_path, GOOD) == (0, "")


UPWARD = "x.py:1: _device imports from the later _arrays"


@pytest.mark.parametrize(
    "file, text, finding",
    [
        (
            "src/core/x/x.cpp",
            '\n#include "device/c.hpp"',
            "x.cpp:2: core includes the later device",
        ),
        ("src/core/x.cuh", '#include "../device/c.hpp"', "core includes the later device"),
        ("src/worker/x.cpp", '#include "service/d.hpp"', "worker includes the later service"),
        ("src/worker/main/x.cpp", '#include "cli/e.hpp"', "worker includes the later cli"),
        ("src/new/x.cpp", "", "src/new has no place"),
        ("python/outlive/new.py", "", "python/outlive/new has no place"),
        ("python/outlive/_device/x.py", "from .._arrays.b import name", UPWARD),
        ("python/outlive/_device/x.py", "def f(): from .._arrays import b", UPWARD),
        ("python/outlive/_device/x.py", "import outlive._arrays.b", UPWARD),
        ("python/outlive/_device/x.py", "from .. import name", "from the later __init__"),
        ("python/outlive/_arrays/d.py", "def f(): from . import b", "c.py -> _arrays/d.py"),
    ],
)
def test_each_breach_is_named(tmp_path, file, text, finding):
    status, output = check(tmp_path, GOOD | {file: text})
    assert status == 1 and finding in output and output.count("\n") == 1
