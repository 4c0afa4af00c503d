"""What a sweep may use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from rljax import placement
from rljax.config import check_positive
from rljax.experiment import hosts
from rljax.experiment.programs import Devices

_CPU_WIDTH = 8  # Wide enough to share each kernel's overhead, narrow enough to stay in cache.


class Machine(NamedTuple):
    """With several processes, the least that any of them has, so that all make the same plan."""

    devices: Devices
    threads: int
    """Groups that run at once. Each is sharded over all the devices."""
    device_bytes: int
    host_bytes: int

    @staticmethod
    def find(devices: Sequence[Any] | None, memory: float | None) -> "Machine":
        devices = _check_devices(devices)
        on_cpu, host_bytes = devices[0].platform == "cpu", placement.host_memory_budget()
        device_bytes = min(map(placement.memory_budget, devices))
        if memory is not None:
            device_bytes = min(device_bytes, float(check_positive("memory", memory)))
        cores = placement.cores() if on_cpu else 1
        count, cores, device_bytes, host_bytes = hosts.least(len(devices), cores, device_bytes, host_bytes)
        return Machine(devices[:count], max(cores // count, 1), device_bytes, host_bytes)

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    def beside(self, results: int) -> "Machine":
        """Set aside the host's memory for results. CPU devices share what is left of it."""
        share = (self.host_bytes - results) // len(self.devices)
        return self._replace(device_bytes=min(self.device_bytes, share)) if self.on_cpu else self

    def lanes_for(self, runs: int, run_bytes: float, cpu_width: int | None) -> int:
        """Choose how many runs make a group: as many on each device as fit, or on CPU as are quickest."""
        room = max(int(self.device_bytes // run_bytes), 1)
        threads = min(self.threads, room)
        widest = min((cpu_width or _CPU_WIDTH) if self.on_cpu else runs, room // threads)
        at_once = threads * len(self.devices) * jax.process_count()
        return len(self.devices) * placement.group_width(runs, widest, at_once)

    def devices_for(self, lanes: int) -> Devices:
        """A checkpoint fixes the lanes, and may come from a machine with other devices."""
        return self.devices[: max(n for n in range(1, len(self.devices) + 1) if lanes % n == 0)]


def _check_devices(devices: Any) -> Devices:
    if devices is None:
        return tuple(jax.local_devices())
    given = tuple(devices) if isinstance(devices, Sequence) else (devices,)
    is_local = all(isinstance(one, jax.Device) and one.process_index == jax.process_index() for one in given)
    if not given or not is_local or len(set(given)) < len(given):
        raise ValueError(f"devices must be some of jax.local_devices(), each once, but got {devices!r}.")
    return given
