"""The examples, and the Python code in the manual."""

import re
import subprocess
import sys

import pytest
import scipy.io
import scipy.sparse
from support import DATA, ROOT, output_of

import outlive as ol


def run(name, *arguments):
    command = [sys.executable, ROOT / "examples/python" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_program_goes_on_after_a_fault():
    assert len((ROOT / "examples/python/survive.py").read_text().splitlines()) < 15
    lines = run("survive.py").stdout.splitlines()
    assert "faulted" in lines[0] and lines[-1] == "[4. 6.]"


@pytest.mark.parametrize("name", ["1138_bus.mtx", "chain.mtx"])
def test_conjugate_gradients(backend, name, tmp_path):
    chain = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(50, 50))
    scipy.io.mmwrite(tmp_path / "chain.mtx", chain)
    path = tmp_path / name if name == "chain.mtx" else DATA / name
    if not path.exists():
        pytest.skip("no data")
    done = run("conjugate_gradient.py", path, "--device", backend)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) <= 1e-8


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


# test_llm_engine.py and test_triton.py run these two, which need a model and a GPU.
RUN_ELSEWHERE = {"language-models.md", "triton.md"}
# On a GPU these fail an assert of PyTorch's, which prints that.
ASSERTING = {"README.md", "protect-pytorch.md"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if python_blocks(page) and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.stem,
)
def test_the_manuals_code_runs(page, tmp_path):
    """A page's blocks are one program, which must import all that it uses."""
    command = [sys.executable, "-c", "\n".join(python_blocks(page))]
    pipe = subprocess.PIPE
    quiet = page.name not in ASSERTING or ol.devices()[0].backend == "cpu"
    output_of(subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True), quiet)
