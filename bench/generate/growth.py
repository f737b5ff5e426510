"""How a language model's CPU time grows from a usual size to ten times that. It needs no GPU."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from llamas import CONFIGS, write_llama

import outlive as ol

# The model is tiny, so that the time is the engine's own.
TINY = {"hidden_size": 36, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 512}


def queue(model: ol.LanguageModel, count: int) -> None:
    streams = [model.stream([index % 512], max_tokens=4) for index in range(count)]
    for stream in streams:
        stream.result()


def text(model: ol.LanguageModel, count: int) -> None:
    model.encode(f"{time.time()} " + "word " * (count // 5))


def answer(model: ol.LanguageModel, count: int) -> None:
    model.generate([1], max_tokens=count, stop="absent")


ROWS: list[tuple[Callable[[ol.LanguageModel, int], None], int]] = [
    (queue, 1024),
    (text, 4000),
    (answer, 200),
]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        ol.Device("cpu", isolation="in_process") as device,
    ):
        folder = write_llama(Path(scratch, "tiny"), CONFIGS["135m"] | TINY, "cpu")
        model = ol.LanguageModel(folder, device, queue_limit=10_240)
        for work, usual in ROWS:
            for count in (usual, 10 * usual):
                samples = []
                for _ in range(5):
                    start = time.process_time()
                    work(model, count)
                    samples.append((time.process_time() - start) * 1e3)
                print(f"{work.__name__:8} {count:6} {statistics.median(samples):9.1f} ms")


if __name__ == "__main__":
    main()
