"""All of PyTorch's samples for the operators that `from_torch` has rules for."""

import pytest
import torch
from aten_samples import Report, calls_of, entries


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64, torch.bool], ids=str)
@pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry.full_name)
def test_no_sample_is_wrong(entry, dtype):
    calls, report = calls_of(entry, dtype), Report()
    for first in range(0, len(calls), 32):
        report.run(calls[first : first + 32])
    assert report.wrong == []
    if not report.passed:
        pytest.skip(next(iter(report.refused + report.unexported), "it has no samples"))
