"""Finding libraries and headers at run time. NVRTC is real, and needs no GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hiding
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["OUTLIVE_BUILD"])
WORKER = BUILD / "lib/outlive/outlive-worker"
LOADER = BUILD / "bin/outlive-test-loader"
HEADERS = Path(os.environ["OUTLIVE_CUDA_INCLUDE"])
CCCL_AND_CRT = ("cccl", "nv", "crt")
NEEDS_ALL = "#include <cooperative_groups.h>\n#include <cub/warp/warp_reduce.cuh>\n#include <mma.h>"


def run(command, cwd=None, **variables):
    variables = {name: str(value) for name, value in variables.items()}
    environment = os.environ | {"OUTLIVE_WORKER": str(WORKER)} | variables
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def nvrtc(tmp_path_factory):
    """Copies, since Outlive looks beside the target of a link."""
    folder = tmp_path_factory.mktemp("nvrtc")
    real = Path(run([LOADER, "libnvrtc.so.13"]).stdout.strip())
    builtins = min(real.parent.glob("libnvrtc-builtins.so.13.*"))
    yield shutil.copy(real, folder / "libnvrtc.so.13"), Path(shutil.copy(builtins, folder))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    """The files are copies, which stay when the toolkit is hidden."""
    folder = tmp_path_factory.mktemp("headers")
    yield [each if each.is_dir() else Path(shutil.copy(each, folder)) for each in HEADERS.iterdir()]
    shutil.rmtree(folder)


@pytest.fixture
def install(nvrtc, headers, tmp_path):
    """Lays NVRTC and headers out as pip does, and returns their common folder."""

    def lay_out(name="site packages/nvidia/cu13", without=()):
        root = tmp_path / name
        (root / "lib").mkdir(parents=True)
        (root / "include").mkdir()
        for file in nvrtc:
            (root / "lib" / file.name).hardlink_to(file)
        for header in headers:
            if header.name not in without:
                (root / "include" / header.name).symlink_to(header)
        return root

    yield lay_out
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module", params=hiding.WAYS)
def no_toolkit(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("hiding")
    if hiding.is_in_wheel(run([LOADER, "libnvrtc.so.13"]).stdout.strip()):
        pytest.skip("this build has wheels of its own, which stay in sight")
    refusal = hiding.refusal(request.param, scratch)
    if refusal and request.param == "mounts":
        pytest.skip(refusal)
    assert refusal is None
    return hiding.prefix(request.param, scratch)


def compile_with(wheels, code, prefix=(), **variables):
    """Returns the compiler's log, and the folders of the parts of NVRTC that it loaded."""
    site = wheels.parents[1]
    (site / "outlive-kernel.cu").write_text(f"{code}\n__global__ void k() {{}}\n")
    command = [*prefix, "env", "LD_DEBUG=files", WORKER, "--nvrtc", "k", "0", "-arch=sm_90"]
    done = run(command, cwd=site, OUTLIVE_PYTHON_PATH=site, **variables)
    log = "\n".join(line for line in done.stderr.splitlines() if not re.match(r" *\d+:\t", line))
    assert (done.returncode == 0) == (not log)
    loaded = re.findall(r"calling init: (.*)/libnvrtc", done.stderr)
    return log, [Path(folder).parent for folder in loaded]


def test_pytorchs_wheels_compile_without_a_toolkit(install, no_toolkit):
    wheels = install(without=CCCL_AND_CRT)
    code = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#include <cuda_fp8.h>"
    assert compile_with(wheels, code, no_toolkit) == ("", [wheels, wheels])
    (wheels / "include/outlive").symlink_to(ROOT / "include/outlive")
    assert compile_with(wheels, "#include <outlive/hopper.cuh>", no_toolkit)[0] == ""


def test_a_header_that_they_lack_names_its_wheel(install, no_toolkit, nvrtc):
    log, _ = compile_with(install(without=CCCL_AND_CRT), "#include <mma.h>", no_toolkit)
    release = nvrtc[1].name.rpartition(".so.")[2]
    assert f"pip install 'cuda-toolkit[cccl,crt,cudart]=={release}.*'" in log


def test_a_toolkit_beside_them_compiles_with_its_own_nvrtc(install):
    wheels, toolkit = install(without=CCCL_AND_CRT), install("toolkit")
    found = compile_with(wheels, NEEDS_ALL, CUDA_HOME=toolkit, LD_LIBRARY_PATH="")
    assert found == ("", [toolkit, toolkit])


def test_the_cuda_extra_comes_before_a_toolkit(install):
    wheels, toolkit = install(), install("toolkit")
    assert compile_with(wheels, NEEDS_ALL, LD_LIBRARY_PATH=toolkit / "lib") == ("", [wheels] * 2)


def test_headers_of_another_release_are_not_used(install, no_toolkit):
    wheels = install(without=["cuda.h"])
    (wheels / "include/cuda.h").write_text("#define CUDA_VERSION 12080\n")
    log, _ = compile_with(wheels, "#include <cuda_fp16.h>", no_toolkit)
    assert "cannot use the headers of CUDA 12.8" in log


def test_a_crt_of_another_release_gives_way_to_a_toolkit(install):
    wheels, toolkit = install(), install("toolkit")
    (wheels.parents[1] / "nvidia_cuda_crt-13.99.1.dist-info").mkdir()
    assert compile_with(wheels, "", LD_LIBRARY_PATH=toolkit / "lib") == ("", [toolkit] * 2)


def test_our_own_kernels_include_no_header_of_cudas():
    folders = "src/math", "src/backend/cuda/kernels", "src/codegen/kernels"
    files = [file for folder in folders for file in (ROOT / folder).glob("*.[ch][up][hp]")]
    assert len(files) > 50
    named = {name for file in files for name in re.findall(r"#include <(.*)>", file.read_text())}
    assert not [
        name for name in named if (HEADERS / name).exists() or (HEADERS / "cccl" / name).exists()
    ]


def imitation(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name},-rpath,$ORIGIN,--enable-new-dtags"]
    command = ["cc", *flags, "-o", path, "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)
    return path


def release(name):
    return f'const char* release(void) {{ return "{name}"; }}'


@pytest.mark.parametrize(
    ("library", "asks_for"),
    [
        ("cu13/lib/libcusolver.so.12", "cu13/lib/libnvJitLink.so.13"),
        ("cudnn/lib/libcudnn.so.9", "cudnn/lib/libcudnn_graph.so.9"),
        ("cudnn/lib/libcudnn.so.9", "cu13/lib/libcublasLt.so.13"),
    ],
)
def test_a_wheels_library_meets_no_other_release_on_ld_library_path(library, asks_for, tmp_path):
    name = Path(asks_for).name
    imitation(tmp_path / "toolkit" / name, release("the toolkit's"))
    imitation(tmp_path / "nvidia" / asks_for, release("the wheel's"))
    code = f"""#include <dlfcn.h>
        const char* imitation_says(void) {{
          return ((const char* (*)(void))dlsym(dlopen("{name}", RTLD_NOW), "release"))();
        }}"""
    path = imitation(tmp_path / "nvidia" / library, code)
    done = run(
        [LOADER, path.name], OUTLIVE_PYTHON_PATH=tmp_path, LD_LIBRARY_PATH=tmp_path / "toolkit"
    )
    assert done.stdout.splitlines() == [str(path), "the wheel's"]


def test_a_missing_library_names_its_wheel(no_toolkit):
    done = run([*no_toolkit, LOADER, "libcufft.so.12"])
    assert "cannot load cuFFT" in done.stderr and "pip install nvidia-cufft" in done.stderr


def test_python_finds_wheels_anywhere_on_its_path(tmp_path):
    path = imitation(tmp_path / "elsewhere/nvidia/nccl/lib/libnccl.so.2", "")
    script = f"""if True:
        import os, sys
        sys.path.insert(0, "elsewhere")  # Before the wheels that came with PyTorch.
        import outlive
        os.chdir("/")
        os.execv({str(LOADER)!r}, ["loader", "libnccl.so.2"])
    """
    done = run([sys.executable, "-c", script], cwd=tmp_path, PYTHONPATH=BUILD / "python")
    assert done.stdout == f"{path}\n", done.stderr


MPICH = """#include <string.h>
    enum { world = 0x44000000, byte = 0x4c00010d };
    int MPI_Initialized(int* flag) { return *flag = 0; }
    int MPI_Init(int* count, char*** words) { return 0; }
    int MPI_Finalize(void) { return 0; }
    int MPI_Comm_rank(int group, int* rank) { *rank = 1; return group != world; }
    int MPI_Comm_size(int group, int* size) { *size = 2; return group != world; }
    int MPI_Allgather(char* own, int n, int sent, char* all, int m, int received, int group) {
      memcpy(all, own, n);
      memcpy(all + m, own, n);
      return sent != byte || received != byte || group != world;
    }"""


def test_mpichs_launcher_gets_mpichs_library_though_open_mpi_is_there(tmp_path):
    imitation(tmp_path / "lib/libmpi.so.12", MPICH)
    (tmp_path / "bin").mkdir()
    command = [sys.executable, "-c", "import outlive; print(*outlive.World.this_process())"]
    launch = {"PMI_SIZE": 2, "PATH": tmp_path / "bin", "PYTHONPATH": BUILD / "python"}
    done = run(command, **launch)
    assert done.stdout == "1 2 1\n", done.stderr

    done = run(command, **launch, OUTLIVE_MPI=tmp_path / "none.so")
    assert re.search("cannot load MPI: .*none.so.*set OUTLIVE_MPI", done.stderr)


def test_the_extras_hold_all_that_is_loaded_or_included():
    project = (ROOT / "pyproject.toml").read_text()
    listed = project[project.index("cuda = [") : project.index("[project.scripts]")]
    parts = re.search(r"cuda-toolkit\[(.*?)\]", listed)[1].replace("cudart", "runtime").split(",")
    held = set(re.findall(r"[\w-]+", listed))
    held |= {f"nvidia-{prefix}{part}" for part in parts for prefix in ("", "cuda-")}
    table = (ROOT / "src/toolchain/toolkit.cpp").read_text()
    loaded = set(re.findall(r'\.so\.\d+", "([\w-]+)"', table))
    assert len(loaded) > 10
    assert loaded | {"nvidia-cuda-cccl", "nvidia-cuda-crt"} <= held
