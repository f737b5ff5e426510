"""A Python int fits any integer parameter that can hold it."""

import numpy as np
import pytest

import outlive as ol

RANGES = {
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "char8_t": np.uint8,
    "char16_t": np.uint16,
    "char32_t": np.uint32,
    "wchar_t": np.int32,
    "Level": np.int16,
}
LIMITS = [np.iinfo(each) for each in RANGES.values()]
PARAMETERS = ", ".join(f"{name} p{i}" for i, name in enumerate(RANGES))
CODE = f"""
enum class Level : short {{}};
LINKAGE __global__ void keep(long long* kept, {PARAMETERS}) {{
  {" ".join(f"kept[{i}] = (long long)p{i};" for i in range(len(RANGES)))}
}}"""


@pytest.mark.parametrize(
    ("format", "linkage"),
    [("cpp", ""), ("ptx", 'extern "C"'), ("cubin", 'extern "C"'), ("cubin", "")],
)
def test_an_int_fits_any_integer_that_holds_it(device, format, linkage):
    if format != "cpp" and device.info.backend == "cpu":
        pytest.skip("the cpu takes no images")
    kernel = device.compile(CODE.replace("LINKAGE", linkage), "keep")
    if format != "cpp":
        kernel = device.compile(getattr(kernel, format)(), "keep", format=format)
    kept = device.alloc(len(LIMITS), np.int64)
    for values in ([each.min for each in LIMITS], [each.max for each in LIMITS]):
        kernel(kept, *values)
        assert kept.numpy().view(np.uint64).tolist() == [each % 2**64 for each in values]
    for at, limits in enumerate(LIMITS):
        wrong = [-(2 ** (limits.bits - 1)) - 1, 2**limits.bits]
        if format == "cpp":  # Source tells the sign too.
            wrong = [limits.min - 1, limits.max + 1]
        for value in wrong:
            with pytest.raises(ol.InvalidArgumentError, match=str(value)):
                kernel(kept, *(value if i == at else 0 for i in range(len(LIMITS))))
