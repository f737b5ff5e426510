"""Each test that takes `device` or `fresh` runs on both backends.

Without a GPU its CUDA instance is skipped, or fails under OUTLIVE_REQUIRE_GPU=1.
OUTLIVE_EXAMPLES sets how many cases each property gets, and makes them differ from run to run.
"""

import functools
import os
import signal

import hypothesis
import pytest
from support import require_backend

import outlive as ol

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

examples = os.environ.get("OUTLIVE_EXAMPLES")
hypothesis.settings.register_profile(
    "outlive",
    max_examples=int(examples or 25),
    derandomize=examples is None,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("outlive")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    require_backend(request.param)
    return request.param


@pytest.fixture(scope="session")
def device(backend):
    """For tests that lose no worker."""
    with ol.Device(backend, spares=0) as opened:
        yield opened


@pytest.fixture
def open_device(backend):
    opened = []

    @functools.wraps(ol.Device)
    def open_one(**options):
        opened.append(ol.Device(backend, **options))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    import tiny_llm  # Only the tests of language models need what it imports.

    return tiny_llm.write_model(tmp_path_factory.mktemp("tiny é"))


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    """A language model on the CPU, whose worker may be paused or killed."""
    from tiny_llm import SIZES

    with ol.Device("cpu", max_restarts=10_000, heartbeat_timeout=120) as cpu:
        yield ol.LanguageModel(tiny_folder, cpu, queue_limit=120, **SIZES)


@pytest.fixture
def fresh(open_device):
    return open_device()
