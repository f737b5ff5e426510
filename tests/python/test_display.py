import pickle

import numpy as np
import pytest

import outlive as ol


@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (1001,), (7, 300), (2, 40, 40)])
def test_an_array_prints_as_numpys_does(device, shape):
    host = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 10
    elements = np.array2string(host, separator=", ", prefix="Array(")
    facts = f"shape={shape}, dtype=int64, device={device.name}, sealed"
    assert repr(device.upload(host, sealed=True)) == f"Array({elements}, {facts})"


def test_a_notebook_gets_the_corners_of_a_large_array(device):
    x = device.upload(np.arange(2000 * 500).reshape(2000, 500))
    before = device.load().bytes_downloaded
    page = x._repr_html_()
    assert device.load().bytes_downloaded - before == 7 * 7 * 8
    assert "<tr><th>1999</th><td>999500</td>" in page and page.count("<tr>") == 8
    assert "<pre>" in x[0, 0]._repr_html_() and "<td>1</td>" in x[0, :2]._repr_html_()


def test_a_notebook_shows_a_plan_as_text(device):
    plan = ol.jit(lambda x: ol.tanh(x) + 1).plan(device.alloc(3))
    assert "tanh" in plan.describe() and "<" in plan.source()
    page = plan._repr_html_()
    assert "tanh" in page and page.count("<") == 10


def test_numbers_format_and_arrays_do_not_pickle(device):
    assert f"{device.upload(0.125):.2f}" == "0.12" and [5, 6][device.upload(1)] == 6
    with pytest.raises(TypeError, match="numpy()"):
        pickle.dumps(device.alloc(1))
