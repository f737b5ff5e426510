"""What goes into a supervised call, and what comes back."""

import asyncio
import collections
import concurrent.futures
import dataclasses
import enum
import errno
import gc
import os
import pickle
import types
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from supervised_samples import IDS, Model, identity, local_result, supervise
from support import ALL, assert_same, eventually, seeds, shapes, values

import outlive as ol
from outlive._torch.remote import answers


@pytest.fixture(scope="module")
def safe(backend):
    with supervise(Model(), backend, spares=0) as opened:
        yield opened
        assert opened.device.health().generation == 0


@pytest.fixture
def echo(safe):
    return lambda x: safe.run(lambda _, given: given, x)


def assert_equal_tensors(ours, theirs):
    assert (type(ours), ours.device.type, ours.dtype) == (torch.Tensor, "cpu", theirs.dtype)
    wide = torch.float32 if ours.element_size() == 1 else ours.dtype
    assert torch.equal(ours.to(wide), theirs.to(wide))


def test_a_module_gives_its_own_bits(safe, backend):
    assert_equal_tensors(safe(IDS), local_result(Model(), backend, IDS))
    assert_equal_tensors(safe.embed(input=IDS), local_result(Model().embed, backend, IDS))


def test_the_model_is_on_the_device_and_still_tied(safe, backend):
    assert safe.run(lambda model: model.head.weight is model.embed.weight)
    places = safe.run(lambda model: {each.device.type for each in model.state_dict().values()})
    assert places == {backend}
    assert safe.run(lambda model, x: x.device.type, IDS) == backend


def test_tied_weights_are_uploaded_once(backend):
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512, bias=False) for _ in range(4)))
    model[1].weight = model[0].weight
    model[3].weight = torch.nn.Parameter(model[2].weight.data.t())  # Another view of one storage.
    x = torch.randn(2, 512)
    with supervise(model, backend, spares=0) as safe:
        assert 2 << 20 < safe.device.load().bytes_uploaded < 2.1 * 2**20
        assert_equal_tensors(safe(x), local_result(model, backend, x))


def test_the_caller_keeps_neither_the_model_nor_the_arguments(backend):
    model, x = torch.nn.Linear(2, 2), torch.ones(2)
    held = [weakref.ref(each) for each in (model, model.weight.untyped_storage(), x)]
    gc.disable()
    try:
        with supervise(model, backend, spares=0) as safe:
            future = safe.submit(x)
            del model, x
            assert [each() for each in held] == [None] * 3 and future.result().shape == (2,)
    finally:
        gc.enable()


TORCH_DTYPES = [
    torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn,
    torch.complex64, torch.int64, torch.int16, torch.uint8, torch.bool,
]  # fmt: skip


@given(seeds, shapes, st.sampled_from(TORCH_DTYPES), st.data())
def test_tensors_of_any_layout_go_both_ways(safe, seed, shape, dtype, data):
    x = torch.from_numpy(values(seed, shape, np.uint8)).to(dtype)
    x = x.permute(data.draw(st.permutations(range(x.ndim))))
    x = x[tuple(slice(data.draw(st.integers(0, 1)), None, 2) for _ in range(x.ndim // 2))]
    x = x.conj() if data.draw(st.booleans()) else x.expand(2, *x.shape)
    assert_equal_tensors(safe.run(lambda _, x: x, x), x.resolve_conj())


@given(seeds, shapes, st.sampled_from([*ALL, np.int16, ">f4"]), st.booleans())
def test_numpy_arrays_stay_numpy_arrays(safe, seed, shape, dtype, transposed):
    x = values(seed, shape, dtype)
    x = x.T if transposed else x
    kind, back = safe.run(lambda _, x: (type(x).__name__, x), x)
    assert kind == "ndarray" and back.flags.writeable
    assert_same(back, x)


def test_the_order_of_axes_in_memory_is_kept(echo):
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert echo(x).stride() == x.stride()


def test_a_slice_of_a_large_tensor_sends_only_itself(safe, echo):
    before = safe.device.load().bytes_uploaded
    assert echo(torch.arange(1 << 20)[5:7]).tolist() == [5, 6]
    assert safe.device.load().bytes_uploaded - before < 100_000


def test_large_data_passes_beside_the_pickle(echo):
    x = torch.arange(5 << 20)  # A job's commands may take 4 MiB.
    back = echo(x)
    back += 1
    assert torch.equal(back, x + 1)
    for size in range((1 << 20) - 256, 1 << 20, 50):  # From here on an answer needs a file.
        assert_same(echo(np.full(size, 7, np.uint8)), np.full(size, 7, np.uint8))


def test_an_argument_is_a_copy_that_the_target_may_write_and_keep(safe):
    def keep(model, x):
        model.kept = x.add_(1)

    x = torch.zeros(3)
    safe.run(keep, x)
    safe(IDS)
    assert x.tolist() == [0, 0, 0] and safe.run(lambda model: model.kept).tolist() == [1, 1, 1]
    assert safe.run(lambda _, a, b: a is b, x, x)


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    corner: Point
    label: str = "a\0\udc80"


class Colour(enum.Enum):
    RED = 1


def test_containers_and_plain_values_keep_their_types(echo):
    counts = collections.defaultdict(list, a=[1])
    plain = [
        None, True, 2**70, -0.0, 1j, "é", b"\0", range(3), {1, 2}, {(1, 2): "key"},
        Box(Point(1, [2])), Colour.RED, collections.OrderedDict(b=1, a=2), counts,
        types.SimpleNamespace(a=1), collections.UserDict(a=1), np.float32(1.5), np.str_("a"),
        torch.Size([2, 3]), torch.bfloat16, torch.device("cpu"),
    ]  # fmt: skip
    back = echo(plain)
    assert back == plain and list(map(type, back)) == list(map(type, plain))
    assert back[13]["new"] == []


def test_pytorchs_named_results_come_back(safe):
    best = safe.run(lambda _, x: x.max(0), torch.tensor([1, 7, 3]))
    assert (best.values.item(), best.indices.item()) == (7, 1)


def test_a_local_class_comes_back_as_itself(echo):
    @dataclasses.dataclass
    class Local:
        x: int

    assert echo(Local(3)) == Local(3)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda model: model, "supervised_samples.Model"),
        (lambda _: (each for each in "ab"), "generator"),
        (lambda _: np.array([print]), "object"),
        (lambda _: torch.eye(2).to_sparse(), "sparse"),
        (lambda _: collections.namedtuple("OnlyThere", "a")(1), "OnlyThere"),
    ],
)
def test_a_result_that_is_not_data_is_refused_by_name(safe, make, named):
    with pytest.raises(ol.UnsupportedError, match=named):
        safe.run(make)


@pytest.mark.parametrize(
    "made", [(os.mkdir, ("made",)), (answers.containers.container, ("subprocess", "Popen", [], {}))]
)
def test_the_caller_builds_nothing_else_that_a_worker_names(made, tmp_path, monkeypatch):
    class Sly:
        def __reduce__(self):
            return made

    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(Sly())
    contents = np.frombuffer(answers._ending(0, pickled, b""), np.uint8)
    with pytest.raises(ol.Error, match="no container"):
        answers.Reader(contents, {}).load()
    assert not os.listdir()


class PickyError(LookupError):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code
        self.lost = print


def fail(_, error):
    raise error()


def test_an_exception_has_its_class_its_fields_and_its_traceback(safe):
    with pytest.raises(PickyError, match=r"(?s)code 7.*in fail\n\s+raise error\(\)") as caught:
        safe.run(fail, lambda: PickyError(code=7))
    error = caught.value
    assert isinstance(error, ol.RemoteError) and error.may_have_run
    assert (error.code, error.args) == (7, ("code 7",))
    assert "handler.py" not in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)

    error = safe.run.submit(lambda _: os.stat("/no/such/file")).exception()
    assert isinstance(error, FileNotFoundError)
    assert (error.errno, error.filename) == (errno.ENOENT, "/no/such/file")


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, StopIteration])
def test_an_exception_that_would_end_more_than_the_call_is_a_plain_error(safe, kind):
    error = safe.run.submit(fail, kind).exception()
    assert type(error) is ol.RemoteError and kind.__name__ in str(error)


def test_running_out_of_memory_costs_no_worker(safe, backend):
    with pytest.raises(ol.OutOfMemoryError if backend == "cuda" else RuntimeError, match="memory"):
        safe.run(lambda model: model.scale.new_empty(1 << 50))
    with pytest.raises(ol.OutOfMemoryError):
        safe.run(lambda _: np.empty(1 << 50))
    assert safe(IDS).shape == (2, 5, 50)


def test_mistakes_are_named(safe, backend):
    with pytest.raises(AttributeError, match="generate"):
        safe.generate(IDS)
    with pytest.raises(AttributeError, match="before `supervise`"):
        safe.eval()
    with pytest.raises(TypeError, match="your own model"):
        bool(safe.training)
    with ol.Device(backend, spares=0) as other, pytest.raises(ValueError, match="own Device"):
        safe(other.upload([1]))
    with pytest.raises(ol.InvalidArgumentError, match="weights="):
        ol.supervise(torch.nn.Linear(2, 2, device="meta"))
    with pytest.raises(ol.InvalidArgumentError, match="lazy"):
        ol.supervise(torch.nn.LazyLinear(2))
    with pytest.raises(ol.InvalidArgumentError, match="model or a function"):
        ol.supervise("bert-base-uncased")
    with pytest.raises(ol.InvalidArgumentError, match="its name"):
        ol.supervise(identity, safe.device)
    with pytest.raises(ol.UnsupportedError, match="processes"):
        ol.supervise(identity, isolation="in_process")


def test_threads_and_tasks_each_get_their_own_answer(safe):
    def double(number):
        return safe.run.submit(lambda _, x: 2 * x, torch.tensor(number))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        doubled = list(pool.map(lambda number: double(number).result().item(), range(200)))
    assert doubled == list(range(0, 400, 2))

    async def gather():
        return await asyncio.gather(*map(double, range(20)))

    assert [each.item() for each in asyncio.run(gather())] == list(range(0, 40, 2))


def test_a_queued_call_that_is_cancelled_or_late_never_runs(safe):
    before = safe.count()
    busy = safe.sleep.submit(0.3)
    cancelled, late = safe.submit(IDS), safe.with_options(deadline=0.01).submit(IDS)
    assert cancelled.cancel()
    assert isinstance(late.exception(), ol.DeadlineExceededError)
    assert busy.elapsed() >= 0.3 and safe.count() == before


def test_an_array_is_passed_with_no_copy(safe):
    x = safe.device.upload(np.arange(6, dtype=np.float32).reshape(2, 3))
    safe.run(lambda _, a, b: a.add_(b.sum()), x.T[1], x[0])  # They overlap.
    assert (x + 0).tolist() == [[0, 4, 2], [3, 7, 5]]
    assert safe.run(lambda _, a: a, x[::-1, 0]).tolist() == [3, 0]
    out = safe.device.alloc(3)
    safe.run(lambda _, a, to: to.copy_(a), ol.in_(x[1]), ol.out(out))
    assert out.tolist() == [3, 7, 5]


def test_an_exception_leaves_arguments_readable_and_outputs_not(safe):
    x, out = safe.device.upload([1.0]), safe.device.alloc(1)
    with pytest.raises(ZeroDivisionError):
        safe.run(lambda *_: 1 / 0, x, ol.out(out))
    assert x.tolist() == [1]
    with pytest.raises(ol.RemoteError, match="ZeroDivisionError"):
        out.tolist()
    with pytest.raises(ol.RemoteError, match="cannot be read"):
        safe.run(lambda *_: None, out)


def test_an_array_lives_for_as_long_as_the_target_keeps_it(safe):
    safe(IDS)
    eventually(lambda: not safe._caller._loans)
    before = safe.device.load().in_use
    safe.run(lambda model, x: setattr(model, "kept", x[1:]), safe.device.upload([1, 2, 3]))
    others = [safe.device.upload([7, 7, 7]) for _ in range(5)]
    assert safe.run(lambda model: model.kept).tolist() == [2, 3]
    del others
    safe.run.submit(lambda model: delattr(model, "kept"))
    eventually(lambda: safe.device.load().in_use == before)


def test_work_on_other_streams_ends_with_the_call(safe, backend):
    if backend == "cpu":
        pytest.skip("it has no streams")

    def on_the_side(_, x):
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            return x.add_(1)

    x = safe.device.upload([1])
    assert safe.run(on_the_side, x).tolist() == x.tolist() == [2]


def test_a_call_runs_in_the_callers_mode(safe, backend):
    def modes(_):
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    assert safe.run(modes) == (False, False)
    with torch.inference_mode():
        assert safe.run(modes) == (False, True)
    with torch.autocast(backend, torch.bfloat16):
        assert safe(IDS).dtype == torch.bfloat16
    assert safe(IDS).dtype == torch.float32


def test_a_function_may_take_gradients_and_has_the_callers_settings(backend, monkeypatch):
    weight = torch.tensor([2.0, 3.0])

    def slope(x):
        (x * weight).sum().backward()
        return x.grad, torch.backends.cudnn.benchmark, torch.get_num_threads()

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with supervise(slope, backend, spares=0) as safe:
        gradient, *settings = safe(torch.ones(2, requires_grad=True))
    assert gradient.tolist() == [2, 3] and settings == [True, torch.get_num_threads()]


def test_random_draws_follow_the_callers_seed(safe):
    def draws():
        torch.manual_seed(1)
        return [safe.run(lambda model: torch.rand_like(model.scale)).tolist() for _ in range(2)]

    first = draws()
    assert first == draws() and first[0] != first[1]


def test_a_call_is_part_of_a_recording(safe, backend):
    ids = safe.device.upload(IDS.numpy())
    with safe.device.record() as graph:
        best = safe.run(lambda model, x: {"best": model(x).argmax(-1), "n": 3}, ids)
        following = best["best"] + 1
    for given_ids in (IDS, IDS.flip(0)):
        ids[...] = given_ids.numpy()
        graph.launch()
        wanted = local_result(Model(), backend, given_ids).argmax(-1) + 1
        assert following.tolist() == wanted.tolist() and best["n"] == 3


def test_a_recorded_call_may_not_change_its_shapes(safe):
    x = safe.device.upload([0, 5])
    with safe.device.job() as job:
        safe.run(lambda _, x: x.nonzero(), x)
    with pytest.raises(ol.RemoteError, match="differs from the first"):
        job.result()


def test_calls_show_in_metrics_and_traces(backend, tmp_path):
    with supervise(identity, backend, spares=0, trace=8, journal=tmp_path / "journal") as safe:
        assert safe(1, self=2) == ((1,), {"self": 2})
        assert safe.missing.submit().exception()
        assert 'kind="exception"} 1' in ol.metrics(safe.device)
        assert "identity.missing" in ol.perfetto_trace(safe.device)


def test_a_lambda_takes_the_present_globals_of_the_users_module_along(safe, monkeypatch):
    monkeypatch.setitem(globals(), "TORCH_DTYPES", "changed")
    assert safe.run(lambda _: TORCH_DTYPES) == "changed"


def test_a_cache_that_is_passed_in_is_filled(backend):
    import transformers

    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config).eval()

    def decode(call, place):
        cache = transformers.DynamicCache()
        call(IDS.to(place), cache)
        output = call(IDS[:, :1].to(place), cache)
        assert cache.get_seq_length() == output[1].get_seq_length() == 6
        return output

    with ol.supervise(model, backend, spares=0) as safe, torch.no_grad():
        ours, theirs = decode(safe, "cpu"), decode(model.to(backend), backend)
    assert type(ours) is type(theirs) and list(ours) == list(theirs)
    assert_equal_tensors(ours.logits, theirs.logits.cpu())


def test_modules_that_rearrange_their_own_weights_work(backend):
    torch.manual_seed(0)
    embed, lstm = torch.nn.Embedding(50, 4, max_norm=0.5), torch.nn.LSTM(4, 4)
    model = torch.nn.Sequential(embed, lstm).eval()
    with supervise(model, backend, spares=0) as safe, torch.no_grad():
        assert_equal_tensors(safe(IDS)[0], model.to(backend)(IDS.to(backend))[0].cpu())
