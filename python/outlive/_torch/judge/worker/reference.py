"""The referee's worker, which never runs a candidate's code."""

from __future__ import annotations

import contextlib
import copy
import linecache
import os
import pickle
import secrets
from importlib.util import decode_source
from typing import Any

import torch

from ...remote import torch_state
from . import models, tolerance
from .tensors import Form, Layout, Tensor, map_tensors, take_apart, tensors_in

_SAME_RESULTS = "the reference gives the same results for other inputs, so a constant would pass"


class Reference:
    def __init__(self) -> None:
        self._model: Any = None
        self._inputs: dict[int, Any] = {}
        self._expected: dict[int, list[Tensor]] = {}

    def attempt(self, method: str, *arguments: Any) -> tuple[str, Any]:
        if self._model is None and method != "load":
            return "failed", "the process of its reference was lost"
        torch.set_grad_enabled(False)
        try:
            return "done", getattr(self, method)(*arguments)
        except BaseException as error:
            kind = "out_of_memory" if models.is_out_of_memory(error) else "failed"
            return kind, models.explain(error)

    def load(
        self, sample: Tensor, name: str, code: bytes, rtol: float | None, atol: float | None
    ) -> tuple[int, str]:
        """Gives the bytes that one candidate's run needs, and any doubt about the problem."""
        models.detach_from_caller()
        os.dup2(2, 1)
        self._device = sample.device
        module = models.new_module("problem")
        text = decode_source(code)
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
        models.execute(code, name, module)
        self._get_inputs = models.require(module, "get_inputs")
        self._model = models.build(
            models.require(module, "Model"), models.require(module, "get_init_inputs"), self._device
        )
        # A GPU draws gigabytes in a moment, but not every get_inputs can run there.
        self._drawn_on = self._device
        try:
            self._draw(0)
        except Exception:
            self._drawn_on = torch.device("cpu")
        try:
            footprint, doubt = self._survey(rtol, atol)
        finally:
            torch.cuda.empty_cache()
        return footprint, doubt

    def draw(self, ticket: int, seed: int) -> list[int]:
        """Makes inputs, and gives the bytes that each tensor needs."""
        self._inputs[ticket] = self._draw(seed)
        return [Form.of(each).size for each in tensors_in(self._inputs[ticket])]

    def solve(self, ticket: int, memories: list[Tensor]) -> tuple[bytes, list[bool], list[int]]:
        """Copies the inputs out, and then runs the reference, which may write to them."""
        inputs = self._inputs.pop(ticket)
        arguments = map_tensors(Form.of, inputs)
        tensors = tensors_in(inputs)
        for tensor, memory in zip(tensors, memories, strict=True):
            Form.of(tensor).view(memory).copy_(tensor)
        versions = [each._version for each in tensors]
        outline, results = self._forward(self._model, inputs)
        in_place = [each._version != was for each, was in zip(tensors, versions, strict=True)]
        # The model may write the next candidate's results into the same memory.
        self._expected[ticket] = [each.to(self._device, copy=True) for each in results]
        forms = [Form.of(each) for each in results]
        return pickle.dumps(Layout(arguments, outline, forms)), in_place, [f.size for f in forms]

    def compare(self, ticket: int, memories: list[Tensor]) -> str:
        results = self._expected.pop(ticket)
        actual = [Form.of(x).view(memory) for x, memory in zip(results, memories, strict=True)]
        return self._difference(actual, results)

    def forget(self, tickets: list[int], release_memory: bool) -> None:
        for ticket in tickets:
            self._expected.pop(ticket, None)
        if release_memory:
            torch.cuda.empty_cache()

    def _draw(self, seed: int) -> Any:
        models.seed_all(seed, self._device)
        with self._drawn_on:
            inputs = self._get_inputs()
        if not isinstance(inputs, list | tuple):
            raise TypeError(f"get_inputs must return a list, not a {type(inputs).__name__}")
        return map_tensors(lambda tensor: tensor.to(self._device), inputs)

    def _forward(self, model: Any, inputs: Any) -> tuple[str, list[Tensor]]:
        torch_state.seed(models.WEIGHT_SEED, self._device)
        return take_apart(model(*inputs))

    def _solve(self, seed: int) -> list[Tensor]:
        return self._forward(self._model, self._draw(seed))[1]

    def _difference(self, actual: list[Tensor], expected: list[Tensor]) -> str:
        for number, parts in enumerate(zip(actual, expected, self._tolerances, strict=True)):
            if found := tolerance.difference(*parts):
                return f"result {number}: element {found}"
        return ""

    def _survey(self, rtol: float | None, atol: float | None) -> tuple[int, str]:
        """Sets the tolerances."""
        seeds = [secrets.randbits(63)]
        inputs = self._draw(seeds[0])
        footprint = 4 * sum(each.nbytes for each in tensors_in(inputs))
        outline, results = self._forward(self._model, inputs)
        del inputs
        if not results:
            raise TypeError(f"Model must return plain tensors, not {outline}")
        is_random = self._has_drawn()
        footprint += 4 * sum(each.nbytes for each in results)
        if self._device.type == "cuda":
            footprint += torch.cuda.max_memory_allocated(self._device)

        # A result of a few elements tells little of their size and their errors, so it gets more.
        samples = [[each.clone() for each in results]]
        if sum(each.nbytes for each in results) < 1 << 20 and min(map(torch.numel, results)) < 256:
            seeds += [secrets.randbits(63) for _ in range(7)]
            samples += [[each.clone() for each in self._solve(seed)] for seed in seeds[1:]]
        del results
        outputs = list(zip(*samples, strict=True))
        scales = [
            max(map(tolerance.mean_magnitude, each)) if tolerance.is_inexact(each[0]) else 0.0
            for each in outputs
        ]
        errors = [0.0] * len(outputs)
        if rtol is None and not is_random:
            # Not every model can run in f64, or fits. Such a one gets the least tolerance.
            with contextlib.suppress(Exception):
                errors = self._errors(seeds, samples, scales)
        self._tolerances = [
            tolerance.choose(each[0], scale, error, rtol, atol)
            for each, scale, error in zip(outputs, scales, errors, strict=True)
        ]
        others = samples[1:] or [self._solve(secrets.randbits(63))]
        varies = any(self._varies(each, samples[0]) for each in others)
        return footprint, "" if varies else _SAME_RESULTS

    def _varies(self, these: list[Tensor], those: list[Tensor]) -> bool:
        if [each.shape for each in these] != [each.shape for each in those]:
            return True
        return bool(self._difference(these, those))

    def _has_drawn(self) -> bool:
        """Whether the last run drew random numbers, which would be others in f64."""

        def states() -> list[Tensor]:
            on_gpu = [torch.cuda.get_rng_state(self._device)] if self._device.type == "cuda" else []
            return [torch.get_rng_state(), *on_gpu]

        after = states()
        torch_state.seed(models.WEIGHT_SEED, self._device)
        return not all(map(torch.equal, after, states()))

    def _errors(
        self, seeds: list[int], samples: list[list[Tensor]], scales: list[float]
    ) -> list[float]:
        """How far each of the reference's outputs lies from what it is in f64."""
        model = copy.deepcopy(self._model).double()
        errors = [0.0] * len(scales)
        usual = torch.get_default_dtype()
        for seed, results in zip(seeds, samples, strict=True):
            inputs = map_tensors(
                lambda tensor: tensor.double() if tensor.is_floating_point() else tensor,
                self._draw(seed),
            )
            torch.set_default_dtype(torch.float64)
            try:
                precise = self._forward(model, inputs)[1]
            finally:
                torch.set_default_dtype(usual)
            for i, parts in enumerate(zip(results, precise, scales, strict=True)):
                if tolerance.is_inexact(results[i]):
                    errors[i] = max(errors[i], tolerance.relative_error(*parts))
        return errors
