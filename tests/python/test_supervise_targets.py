"""What can be the target of `ol.supervise`. The targets themselves are in targets/."""

import io
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import outlive as ol

torch = pytest.importorskip("torch")

from outlive._torch.remote.pickling import Pickler  # noqa: E402

TARGETS = Path(__file__).parent / "targets"
KINDS = """
    standard_library closures_that_share library_decorator
    class_from_a_file module_from_a_file package_from_a_folder
    random_generator autograd_function hooks parametrization weight_norm old_weight_norm
    patched_class scripted scripted_function traced fx exported transformers_subclass
    compiled_function fullgraph compiled_module compiled_in_place compiled_forward
    compiled_library_module compiler_disabled compiler_settings
    triton_jit triton_autotune triton_imported
    custom_op custom_op_gradient custom_op_by_name triton_op operator_of_a_module
    extension_function extension_module loaded_library operator_of_an_extension
""".split()  # noqa: SIM905
GPU_KINDS = ["cupy_kernels", "cuda_extension", "cuda_graphs", "inductor", "inductor_with_triton"]


def start(program, backend, folder, **variables):
    folder.mkdir()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # It has ninja.
    with open(folder / "log", "w") as log:
        return subprocess.Popen(
            [sys.executable, TARGETS / program, backend, folder],
            env=os.environ | {"PATH": path, "TRITON_CACHE_DIR": str(folder / "cache")} | variables,
            stdout=log,
            stderr=subprocess.STDOUT,
        )


@pytest.fixture(scope="module")
def output_of(backend, tmp_path_factory):
    """Runs both programs side by side, and gives a function that waits for either."""
    root = tmp_path_factory.mktemp(backend)
    interpret = {"TRITON_INTERPRET": str(int(backend == "cpu"))}
    running = {
        "script": start("script.py", backend, root / "script", **interpret),
        "notebook": start("notebook.py", backend, root / "notebook"),
    }

    def wait(name):
        assert running[name].wait(timeout=600) == 0, (root / name / "log").read_text()
        return root / name

    yield wait
    for each in running.values():
        each.kill()
        each.wait()


@pytest.fixture(scope="module")
def script(output_of):
    return torch.load(output_of("script") / "results.pt", map_location="cpu")


@pytest.fixture(scope="module")
def notebook(output_of):
    return pickle.loads((output_of("notebook") / "results.pickle").read_bytes())


def assert_same(actual, expected):
    if isinstance(expected, (tuple, list)):
        assert isinstance(actual, (tuple, list)), actual
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.Tensor):
        assert isinstance(actual, torch.Tensor), actual
        torch.testing.assert_close(actual, expected)
    else:
        assert actual == expected


@pytest.mark.parametrize("kind", KINDS + GPU_KINDS)
def test_a_target_gives_what_it_gives_in_the_caller(script, backend, kind):
    if kind in GPU_KINDS and backend != "cuda":
        pytest.skip("needs a GPU")
    expected = script["here"][kind]
    assert not str(expected).startswith("Traceback"), expected
    assert_same(script["worker"][kind], expected)
    assert_same(script["replacement"][kind], expected)


def test_every_kind_is_compared_after_a_kill(script, backend):
    assert set(script["here"]) == set(KINDS + GPU_KINDS * (backend == "cuda"))
    assert script["replaced"]


def test_the_options_of_torch_compile_show_in_the_results(script):
    assert script["worker"]["compiled_function"].unique().tolist() == [1001]
    assert script["worker"]["fullgraph"] == "refused"
    assert script["worker"]["compiler_disabled"].unique().tolist() == [1]


def test_an_extension_is_not_built_again(script):
    assert script["files"] == [".so"]


def test_an_argument_brings_its_own_globals_and_shares_the_targets_classes(script):
    assert script["argument"] == (2 * 4, True, 3)


def test_a_notebooks_model_outlives_a_kill(notebook):
    for where in ("worker", "replacement"):
        torch.testing.assert_close(torch.tensor(notebook[where]), torch.tensor(notebook["here"]))


def test_a_notebooks_kernel_compiles_in_the_worker(notebook):
    assert notebook["kernel"] == (True, ["n"], notebook["key"])


def test_a_traceback_shows_the_lines_of_a_cell(notebook):
    assert 'raise KeyError("from " + "a cell")' in notebook["traceback"]


def dump(obj):
    pickler = Pickler(io.BytesIO())
    pickler.dump(obj)
    return pickler


@pytest.mark.parametrize(
    ("make", "name"),
    [(threading.Lock, "lock"), (lambda: (each for each in "ab"), "generator")],
)
def test_what_cannot_travel_is_refused_with_its_place(make, name):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.ReLU())
    model[1].extras = {"guard": [make()]}
    place = rf"the {name} at Sequential\.1\.extras\['guard'\]\[0\] cannot .* on first use"
    with pytest.raises(ol.InvalidArgumentError, match=place):
        ol.supervise(model, device="cpu")


def test_an_open_file_is_refused_and_not_copied():
    with open(__file__) as file:

        def read():
            return file.readline()

        with pytest.raises(ol.InvalidArgumentError, match="at read -> file .* Keep its path"):
            dump(read)


def test_a_global_that_cannot_travel_is_named():
    cell = {"__name__": "__main__", "LOCK": threading.Lock()}
    exec("class Net:\n    def forward(self):\n        return LOCK", cell)
    with pytest.raises(ol.InvalidArgumentError, match=r"at Net\.forward -> global LOCK cannot"):
        dump(cell["Net"]())


def test_an_operator_of_a_cells_library_is_refused():
    cell = {"__name__": "__main__", "torch": torch}
    source = (
        "library = torch.library.Library('cell', 'DEF')\n"
        "library.define('negate(Tensor x) -> Tensor')\n"
        "def run(x): return torch.ops.cell.negate(x)"
    )
    exec(compile(source, "<cell>", "exec"), cell)
    with pytest.raises(ol.InvalidArgumentError, match="torch.ops.cell.negate.*custom_op"):
        dump(cell["run"])


def test_the_pickler_lists_what_goes_by_name_and_by_value():
    class Local(torch.nn.ReLU):
        pass

    pickler = dump(Local())
    assert "torch.nn.modules.activation" in pickler.modules
    assert pickler.classes == {(__name__, Local.__qualname__): Local}


def test_a_known_class_goes_without_what_its_methods_use():
    cell = {"__name__": "__main__", "LARGE": bytes(100_000)}
    exec("class Settings:\n    def size(self):\n        return len(LARGE)", cell)
    pickler = Pickler(file := io.BytesIO())
    pickler.known = set(dump(cell["Settings"]).classes.values())
    pickler.dump(cell["Settings"]())
    assert file.tell() < 1000


def test_devices_that_were_written_down_follow_the_tensors():
    class Sender(Pickler):
        def persistent_id(self, obj):
            return tuple(obj.shape) if isinstance(obj, torch.Tensor) else None

    class Receiver(pickle.Unpickler):
        def persistent_load(self, shape):
            return torch.empty(shape, device="meta")

    graph = torch.fx.Graph()
    graph.output(graph.call_function(torch.zeros, (1,), {"device": torch.device("cpu")}))
    models = [torch.nn.ReLU(), torch.nn.ReLU(), torch.fx.GraphModule({}, graph)]
    models[0].device, models[1].device = torch.device("cpu"), "cpu"
    Sender(file := io.BytesIO()).dump(models)
    first, second, traced = Receiver(io.BytesIO(file.getvalue())).load()
    assert (first.device, second.device, traced().is_meta) == (torch.device("meta"), "meta", True)
    assert (models[0].device, models[1].device) == (torch.device("cpu"), "cpu")


def test_a_target_without_pytorch_imports_none():
    program = (
        "import io, pickle, sys\n"
        "from outlive._torch.remote.pickling import Pickler\n"
        "class Target:\n"
        "    def __call__(self): return self.ops\n"
        "Pickler(file := io.BytesIO()).dump(Target())\n"
        "pickle.loads(file.getvalue())\n"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
