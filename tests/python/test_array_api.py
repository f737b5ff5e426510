"""The package's names and signatures, against those of `array-api-strict`."""

import inspect

import numpy as np
import pytest

import outlive as ol

strict = pytest.importorskip("array_api_strict")

NOT_IN_THE_STANDARD = {"Device", "ArrayAPIStrictFlags", "__version__"}
LATER_THAN_2024 = {"broadcast_shapes", "isin", "eig", "eigvals"}
ABSENT_DTYPES = {"int16", "uint16"}

NAMES = sorted(
    name
    for name in set(strict.__all__) - NOT_IN_THE_STANDARD - LATER_THAN_2024 - ABSENT_DTYPES
    if not name.endswith("_flags")
)
# Python does the work of `__str__` and `__imatmul__` with `__repr__` and `__matmul__`.
MEMBERS = sorted(
    name
    for name, member in vars(type(strict.asarray(0))).items()
    if (inspect.isfunction(member) or isinstance(member, property))
    and (name.endswith("__") or not name.startswith("_"))
    and name not in ("__buffer__", "__annotate_func__", "__str__", "__imatmul__")
)

# The defaults that are compared. For None, ours may be what None means.
PLAIN = (bool, int, float, str)


def assert_serves_every_call(ours, theirs):
    """Each way to call `theirs` binds, to a parameter of the same place, name and default."""
    own = inspect.signature(ours)
    parameters = list(inspect.signature(theirs).parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        own.bind(1, 2, 3, **{each.name: 0 for each in parameters[1:]})
    else:
        own.bind(*(0 for each in parameters if each.default is each.empty))
        by_place = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
        own.bind(*by_place, **{each.name: 0 for each in parameters[len(by_place) :]})
    for place, each in enumerate(parameters):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            assert list(own.parameters).index(each.name) == place
        if each.kind is not each.POSITIONAL_ONLY and isinstance(each.default, PLAIN):
            assert own.parameters[each.name].default == each.default


def check(name, ours, theirs):
    own, other = getattr(ours, name), getattr(theirs, name)
    if inspect.isfunction(other):
        assert_serves_every_call(own, other)
    elif isinstance(other, float):
        np.testing.assert_equal(own, other)


@pytest.mark.parametrize("name", NAMES)
def test_the_namespace(name):
    check(name, ol, strict)


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members_of_an_array(name):
    check(name, ol.Array, type(strict.asarray(0)))


@pytest.mark.parametrize("extension, count", [("fft", 14), ("linalg", 23)])
def test_an_extension(extension, count):
    ours, theirs = getattr(ol, extension), getattr(strict, extension)
    names = set(theirs.__all__) - LATER_THAN_2024
    assert len(names) == count and names <= set(ours.__all__)
    for name in names:
        check(name, ours, theirs)


def test_the_standard_has_133_functions():
    functions = [name for name in NAMES if inspect.isfunction(getattr(strict, name))]
    assert len(functions) == 133 + 1  # And `__array_namespace_info__`.


def test_the_info_is_that_of_the_standard():
    ours, theirs = ol.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities().keys() == theirs.capabilities().keys()
    assert ours.default_dtypes().keys() == theirs.default_dtypes().keys()
    for kind in (None, "bool", "integral", "numeric", ("signed integer", "complex floating")):
        assert ours.dtypes(kind=kind).keys() == theirs.dtypes(kind=kind).keys() - ABSENT_DTYPES
