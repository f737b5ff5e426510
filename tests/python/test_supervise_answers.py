"""The caller trusts nothing that a Python worker writes."""

import collections
import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlive as ol
from outlive._torch.remote import answers, wire

RESULT = collections.OrderedDict(a=np.arange(6.0).reshape(2, 3), b=[np.float32(1), range(3), "x"])
HELD = {3, 9}


def written(value):
    answer, room = answers.Answer(), np.zeros(4096, np.uint8)
    answer.dump(value)
    size, _ = answer.write((room.ctypes.data, len(room)), HELD)
    return room[:size]


def read(contents):
    return repr(answers.Reader(contents, {}).load()), answers.calls_held(contents)


def test_any_changed_bit_outside_the_arrays_and_any_cut_is_refused():
    whole = written(RESULT)
    assert read(whole) == (repr(RESULT), HELD)
    for place in range(bytes(whole).index(answers.pickle_in(whole)), len(whole)):
        for bit in range(8):
            damaged = whole.copy()
            damaged[place] ^= 1 << bit
            with pytest.raises(ol.InvalidDataError):
                read(damaged)
    for size in range(len(whole)):
        with pytest.raises(ol.InvalidDataError):
            read(whole[:size])


numbers = st.integers(-2, 70) | st.sampled_from([2**31, 2**63, -(2**63), 2**70])
shapes = st.lists(numbers, max_size=3).map(tuple)


@settings(max_examples=300)
@given(numbers, st.sampled_from(["float64", "uint8", "O", "V8", "U3", "(9,)f8", "?!"]), shapes)
def test_an_array_lies_within_its_answer_or_is_refused(offset, dtype, shape):
    class Forger(answers.Answer):
        def persistent_id(self, obj):
            return (wire.NUMPY, offset, dtype, shape, "C") if obj is Ellipsis else None

    answer, room = Forger(), np.full(4096, 0xEE, np.uint8)
    answer.dump(Ellipsis)
    room[1024:2048] = 0
    size, _ = answer.write((room.ctypes.data + 1024, 1024), HELD)
    contents = room[1024 : 1024 + size]
    with contextlib.suppress(ol.Error):
        found = answers.Reader(contents, {}).load()
        assert not found.dtype.hasobject and found.tobytes() in contents.tobytes()
