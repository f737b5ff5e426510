"""What the server tells of itself: its health and its metrics."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from ..._device.device import metrics
from ..api.responses import short_dtype
from ..model import LanguageModel

# A restart takes milliseconds, and requests go on through it.
SERVING = ("ready", "restarting")

_GAUGES = {
    "running": "Requests that hold pages of the cache.",
    "waiting": "Requests in the queue.",
    "pages": "Pages of the cache.",
    "pages_in_use": "Pages that requests hold.",
}
_COUNTERS = {
    "accepted": "Requests that the engine has accepted.",
    "refused": "Requests that found the queue full.",
    "failed": "Requests that ended with an error.",
    "steps": "Passes through the model.",
    "prompt_tokens": "Tokens of the accepted prompts.",
    "shared_tokens": "Tokens that were found in the cache.",
    "generated_tokens": "Tokens that were generated.",
    "evictions": "Times that a request gave up its pages.",
    "recoveries": "Times that a step failed and the cache was repaired.",
}
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def _family(name: str, kind: str, description: str) -> str:
    return f"# HELP {name} {description}\n# TYPE {name} {kind}"


class Histogram:
    def __init__(self, name: str, description: str) -> None:
        self._name = name
        self._description = description
        self._counts = [0] * (len(_SECONDS) + 1)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect.bisect_left(_SECONDS, seconds)] += 1
        self._sum += seconds

    def lines(self) -> Iterator[str]:
        yield _family(self._name, "histogram", self._description)
        for bound, count in zip(
            (*_SECONDS, "+Inf"), itertools.accumulate(self._counts), strict=True
        ):
            yield f'{self._name}_bucket{{le="{bound}"}} {count}'
        yield f"{self._name}_sum {self._sum}"
        yield f"{self._name}_count {sum(self._counts)}"


class Monitor:
    def __init__(self, model: LanguageModel, name: str, needs_key: bool) -> None:
        self._model = model
        self._name = name
        self._needs_key = needs_key
        self.draining = False
        self.responses: collections.Counter[int] = collections.Counter()
        self.first_token = Histogram(
            "outlive_llm_first_token_seconds", "From a request to its first token."
        )
        self.duration = Histogram("outlive_llm_request_seconds", "From a request to its end.")

    def status(self) -> str:
        health = self._model.device.health()
        cools_down = health.retry_in is not None and self._model.failure() is None
        if self._model.failure() is not None or health.state in ("failed", "closed"):
            return "cooling_down" if cools_down else "failed"
        return "draining" if self.draining else health.state

    def health(self) -> dict[str, Any]:
        model, health = self._model, self._model.device.health()
        return {
            "status": self.status(),
            "model": self._name,
            "chat": model.can_chat,
            "needs_key": self._needs_key,
            "device": model.device.info.model,
            "dtype": short_dtype(model),
            "numerics": model.info.numerics,
            "faults": health.generation,
            "last_fault": health.last_error and health.last_error.kind,
            "warm_spares": health.warm_spares,
            **dataclasses.asdict(model.statistics()),
        }

    def metrics(self) -> str:
        """In the text format of Prometheus. No label holds anything that a client has sent."""
        numbers = dataclasses.asdict(self._model.statistics())
        lines = []
        for kind, suffix, fields in (("gauge", "", _GAUGES), ("counter", "_total", _COUNTERS)):
            for field, description in fields.items():
                name = f"outlive_llm_{field}{suffix}"
                lines += [_family(name, kind, description), f"{name} {numbers[field]}"]
        name = "outlive_http_responses_total"
        lines.append(_family(name, "counter", "Of completions. 499 means that the client left."))
        lines += [f'{name}{{code="{code}"}} {n}' for code, n in sorted(self.responses.items())]
        lines += [*self.first_token.lines(), *self.duration.lines(), ""]
        return metrics(self._model.device) + "\n".join(lines)
