"""Pooling, transposed convolution, resizing and losses, against PyTorch's values and gradients."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import assert_close, assert_same, epsilon, laid_out, seeds, values

import outlive as ol
from outlive import dnn, nn

torch = pytest.importorskip("torch")
F = torch.nn.functional

ranks = st.integers(1, 3)


def each_axis(data, rank, least, most):
    return data.draw(st.tuples(*[st.integers(least, most)] * rank))


def with_gradients(function):
    def both(cotangent, *operands):
        result, pull = ol.vjp(function, *operands)
        return result, *pull(cotangent)

    return ol.jit(both)


def by_pytorch(function, hosts):
    """A cotangent; and the result, followed by the gradient of each operand."""
    tensors = [torch.tensor(each, requires_grad=True) for each in hosts]
    result = function(*tensors)
    cotangent = values(0, tuple(result.shape), hosts[0].dtype)
    gradients = torch.autograd.grad(result, tensors, torch.tensor(cotangent))
    return cotangent, [each.detach().numpy() for each in (result, *gradients)]


def near(ours, theirs):
    assert_close(ours, theirs, 64, np.abs(theirs[np.isfinite(theirs)]).max(initial=1))


def agree(device, data, ours, theirs, *shapes):
    hosts = [values(data.draw(seeds), shape, ol.float64) for shape in shapes]
    cotangent, expected = by_pytorch(theirs, hosts)
    near(ours(*(data.draw(laid_out(each)).on(device) for each in hosts)), expected[0])
    for pair in zip(with_gradients(ours).interpret(cotangent, *hosts), expected, strict=True):
        near(*pair)


@given(data=st.data(), rank=ranks, ceil_mode=st.sampled_from([True, True, False]))
@pytest.mark.parametrize("pool", ["max", "average", "average without padding"])
def test_pooling(device, pool, data, rank, ceil_mode):
    window = each_axis(data, rank, 1, 4)
    options = {
        "stride": each_axis(data, rank, 1, 4),
        "padding": tuple(data.draw(st.integers(0, n // 2)) for n in window),
        "ceil_mode": ceil_mode,
    }
    if pool == "max":
        options["dilation"] = each_axis(data, rank, 1, 2)
    else:
        options["count_include_pad"] = pool == "average"
    spans = (np.array(window) - 1) * options.get("dilation", 1) + 1
    ours = dnn.max_pool if pool == "max" else dnn.average_pool
    theirs = getattr(F, f"{'max' if pool == 'max' else 'avg'}_pool{rank}d")
    agree(
        device,
        data,
        lambda x: ours(x, window, **options),
        lambda x: theirs(x, window, **options),
        (2, 2, *(spans + each_axis(data, rank, 0, 4))),
    )


def test_ceil_mode_keeps_a_window_that_is_larger_than_the_image(device):
    x = np.float32([[[1, 2]]])
    for pool, expected in [(dnn.max_pool, 2), (dnn.average_pool, 1.5)]:
        function = lambda x, pool=pool: pool(x, 3, ceil_mode=True)  # noqa: E731
        assert function(device.upload(x)).item() == ol.jit(function).interpret(x).item() == expected


@given(data=st.data(), rank=ranks, groups=st.integers(1, 2))
def test_transposed_convolution(device, data, rank, groups):
    size, window, stride, dilation = (each_axis(data, rank, 1, 3) for _ in range(4))
    padding = each_axis(data, rank, 0, 2)
    extra = tuple(data.draw(st.integers(0, n - 1)) for n in map(max, stride, dilation))
    spans = (np.array(size) - 1) * stride + (np.array(window) - 1) * dilation + 1
    assume(all(spans + extra > 2 * np.array(padding)))
    options = {"stride": stride, "padding": padding, "output_padding": extra, "dilation": dilation}
    theirs = getattr(F, f"conv_transpose{rank}d")
    agree(
        device,
        data,
        lambda *x: dnn.transposed_convolution(*x, groups=groups, **options),
        lambda *x: theirs(*x, groups=groups, **options),
        (2, 2 * groups, *size),
        (2 * groups, 3, *window),
        (3 * groups,),
    )


@settings(max_examples=max(settings().max_examples // 3, 1))
@given(data=st.data(), rank=ranks, by_scale=st.booleans())
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "aligned"])
def test_resize(device, mode, data, rank, by_scale):
    options = {"mode": mode}
    if not mode.startswith("nearest"):
        name = ["linear", "bilinear", "trilinear"][rank - 1]
        options = {"mode": name, "align_corners": mode == "aligned"}
    size, scale = each_axis(data, rank, 1, 9), None
    if by_scale:
        size, scale = (
            None,
            data.draw(st.tuples(*[st.sampled_from([0.5, 0.7, 1, 1.5, 2, 3])] * rank)),
        )
    agree(
        device,
        data,
        lambda x: dnn.resize(x, size, scale=scale, **options),
        lambda x: F.interpolate(x, size, scale, **options),
        (1, 2, *each_axis(data, rank, 2, 6)),
    )


def test_nearest_takes_pytorchs_pixel_at_a_border():
    resized = ol.jit(lambda x: [dnn.resize(x, n) for n in range(1, 50)])
    for old in range(1, 30):
        line = np.arange(old, dtype=np.float32)[None, None]
        for new, found in enumerate(resized.interpret(line.astype(np.uint8)), 1):
            assert_same(found, F.interpolate(torch.tensor(line), new).byte().numpy())


@given(
    data=st.data(),
    shape=st.sampled_from([(), (6,), (2, 3)]),
    weighted=st.booleans(),
    ignored=st.sampled_from([None, -100, 0, 4]),
    smoothing=st.sampled_from([0, 0.1, 1]),
    reduction=st.sampled_from(["mean", "sum", "none"]),
)
def test_cross_entropy(device, data, shape, weighted, ignored, smoothing, reduction):
    rng = np.random.default_rng(data.draw(seeds))
    targets = np.asarray(rng.choice([0, 1, 2, 3, ignored or 0], shape))
    weight = rng.uniform(0.5, 2, 4) if weighted else None
    assume(reduction != "mean" or (targets != ignored).any())
    options = {"label_smoothing": smoothing, "reduction": reduction}

    def theirs(x):
        flat = F.cross_entropy(
            x.reshape(-1, 4),
            torch.tensor(targets).ravel(),
            torch.tensor(weight) if weighted else None,
            ignore_index=-100 if ignored is None else ignored,
            **options,
        )
        return flat.reshape(shape) if reduction == "none" else flat

    def ours(x):
        return nn.cross_entropy(x, targets, weight=weight, ignore_index=ignored, **options)

    agree(device, data, ours, theirs, (*shape, 4))


@pytest.mark.parametrize("dtype", [ol.float64, ol.float32, ol.bfloat16, ol.int32])
def test_the_plain_losses_are_eagerly_what_they_are_in_a_trace(device, dtype):
    rng = np.random.default_rng(1)
    x = rng.uniform(-4, 4, (3, 5, 7)).astype(dtype)
    wanted, classes = rng.uniform(-4, 4, x.shape), rng.integers(0, 7, (3, 5), np.int32)
    errors = ol.jit(nn.squared_error).interpret(x, wanted)
    assert_same(nn.squared_error(device.upload(x), wanted), errors)
    entropy = ol.jit(nn.cross_entropy).interpret(x, classes)
    assert_close(nn.cross_entropy(device.upload(x), classes), entropy)
    with pytest.raises(ol.InvalidArgumentError, match="squared_error: the shapes"):
        nn.squared_error(device.upload(x), wanted[..., :1])
    with pytest.raises(ol.InvalidDataError, match="index 7"):
        nn.cross_entropy(device.upload(x), np.full((3, 5), 7)).item()


def test_cross_entropy_at_its_edges(device):
    logits = device.upload(np.float32([[0, 0, -np.inf], [np.nan, 0, 0]]))

    def loss(x, targets):
        return nn.cross_entropy(x, targets, ignore_index=-100)

    for function in (loss, ol.jit(loss)):
        assert_close(function(logits, np.array([1, -100])), np.log(np.float32(2)))
        assert np.isnan(function(logits, np.array([-100, -100])).item())
        for stray in (-1, 3):
            with pytest.raises(ol.InvalidDataError, match=f"index {stray}"):
                function(logits, np.array([0, stray])).item()
    assert not ol.jit(ol.grad(loss)).interpret(np.ones((2, 3)), np.array([-100, -100])).any()


@pytest.mark.parametrize("dtype", [ol.float32, ol.bfloat16])
def test_a_model_of_them_all_as_a_plan(device, dtype):
    targets = np.array([[0, 5], [-100, 2], [3, 3], [1, -100]])
    up = {"stride": 2, "padding": 1, "output_padding": 1}
    down = {"stride": 2, "padding": 1, "ceil_mode": True}

    def ours(x, w):
        y = dnn.resize(dnn.transposed_convolution(x, w, **up), (4, 6), mode="bilinear")
        y = dnn.resize(dnn.average_pool(y, 3, **down), scale=2)
        logits = dnn.max_pool(y, (7, 1), stride=(2, 1), ceil_mode=True).reshape(4, 2, 8)
        return nn.cross_entropy(logits, targets, ignore_index=-100, label_smoothing=0.1), logits

    def before_pooling(x, w):
        y = F.interpolate(F.conv_transpose2d(x, w, **up), (4, 6), mode="bilinear")
        return F.interpolate(F.avg_pool2d(y, 3, **down), scale_factor=2)

    def loss_of(logits):
        return F.cross_entropy(
            logits.reshape(8, 8), torch.tensor(targets).ravel(), label_smoothing=0.1
        )

    hosts = [values(1, shape, dtype) for shape in [(2, 3, 4, 5), (3, 4, 3, 3)]]
    arrays = [device.upload(each) for each in hosts]
    wide = [each.astype(float) for each in hosts]
    _, winners = F.max_pool2d(
        before_pooling(*map(torch.tensor, wide)),
        (7, 1),
        (2, 1),
        ceil_mode=True,
        return_indices=True,
    )

    def theirs(x, w):
        return before_pooling(x, w).flatten(2).gather(2, winners.flatten(2)).reshape(4, 2, 8)

    def require_close(found, wanted, size, roundings):
        """`size` is the sum of the sizes of each element's terms. Sums are computed in f32."""
        bound = (roundings * epsilon(dtype) + 100 * epsilon(ol.float32)) / 2 * size
        assert (abs(np.asarray(found).astype(float) - wanted) <= bound).all()
        assert (abs(wanted) > bound).any()

    # The loss is checked at the logits that it was given, since it magnifies their errors.
    planned = ol.jit(ol.value_and_grad(ours, argnums=(0, 1), has_aux=True))
    (loss, logits), gradients = planned(*arrays)
    assert [each.dtype for each in (loss, *gradients)] == [ol.float32, dtype, dtype]
    for found, scores in (ours(*arrays), (loss, logits)):
        leaf = torch.tensor(scores.numpy().astype(float), requires_grad=True)
        wanted = loss_of(leaf)
        assert_close(found, np.float32(wanted.item()), 16)
        pulled = torch.autograd.grad(wanted, leaf)[0]
        expected, sizes = (
            torch.autograd.functional.vjp(
                theirs, tuple(map(each, map(torch.tensor, wide))), each(pulled)
            )
            for each in (torch.positive, abs)
        )
        require_close(scores, expected[0].numpy(), sizes[0].numpy(), 5)
    for found, wanted, size in zip(gradients, expected[1], sizes[1], strict=True):
        require_close(found, wanted.numpy(), size.numpy(), 10)


def test_a_new_size_compiles_nothing(open_device, tmp_path):
    device = open_device(spares=0, cache_directory=tmp_path)

    def compiled_for(n):
        x = device.alloc((2, 3, n, n))
        targets = device.alloc((2, 3, n), ol.int64)
        dnn.resize(x, scale=1.5, mode="bilinear").numpy()
        nn.cross_entropy(x, targets, ignore_index=1).numpy()
        nn.cross_entropy(x, targets).numpy()
        nn.squared_error(x, x).numpy()
        dnn.transposed_convolution(x, device.alloc((3, 2, 2, 2)), stride=2).numpy()
        dnn.max_pool(x, 2, ceil_mode=True).numpy()
        return sorted(tmp_path.rglob("*"))

    assert compiled_for(5) == compiled_for(7) != []
