"""Chooses a device for each piece of work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .. import _core
from .._base.errors import InvalidArgumentError
from .._device.device import Device
from .._device.status import Load

__all__ = ["DevicePool"]


class DevicePool:
    """A DevicePool chooses one of several devices for each piece of work.

    It routes around a device that is restarting or has failed. Any thread may pick.

    "least_loaded" takes the fewest unfinished jobs, and equals take turns. "by_key" gives one key
    one device in every process, C++ ones too, and when a device drops out only its keys move. A
    function of your own gets the candidates and the key, and returns one of the candidates.
    """

    @dataclass(frozen=True)
    class Candidate:
        index: int
        """Among the pool's devices."""
        device: Device
        load: Load

    def __init__(
        self,
        devices: Iterable[Device],
        policy: Literal["least_loaded", "round_robin", "by_key"]
        | Callable[[list[Candidate], str | bytes], Candidate] = "least_loaded",
    ) -> None:
        self.devices = tuple(devices)
        if not self.devices or not all(isinstance(each, Device) for each in self.devices):
            raise InvalidArgumentError("a DevicePool takes one Device or more")
        self._policy = policy if callable(policy) else _core.Policy.named(policy)

    def pick(
        self,
        key: str | bytes = "",
        *,
        free_memory: int = 0,
        compute_capability: tuple[int, int] = (0, 0),
    ) -> Candidate:
        """Chooses a device that meets these needs and is ready, or else one that is restarting.

        If there is none it raises UnavailableError, with the reason for each. It reserves nothing.
        """
        if not isinstance(key, str | bytes):
            raise InvalidArgumentError(f"a key is text or bytes, not {key!r}")
        sessions = [each._session for each in self.devices]
        name = key.encode(errors="surrogatepass") if isinstance(key, str) else key
        chosen = self._policy_for(key).pick(sessions, name, free_memory, *compute_capability)
        return self._candidate(*chosen)

    def _candidate(self, index: int, load: dict[str, Any]) -> Candidate:
        return DevicePool.Candidate(index, self.devices[index], Load(**load))

    def _policy_for(self, key: str | bytes) -> _core.Policy:
        policy = self._policy
        if isinstance(policy, _core.Policy):
            return policy

        def place(offered: Sequence[tuple[int, dict[str, Any]]]) -> int:
            candidates = [self._candidate(*each) for each in offered]
            chosen = policy(list(candidates), key)
            if chosen not in candidates:
                raise InvalidArgumentError(f"a policy must return a candidate, not {chosen!r}")
            return candidates.index(chosen)

        return _core.Policy.own(place)
