"""Compiler options for programs of many small kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

T = TypeVar("T")

# By default XLA hands independent kernels to other threads, which costs more than a small kernel does.
_IN_ORDER = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
GROUP_OPTIONS = {**_IN_ORDER, "xla_cpu_prefer_vector_width": 512}
"""Compiler options for a group of runs. They touch only the CPU back end."""


def jit(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """`jax.jit` for a loop of small kernels. JAX takes compiler options only from the outermost `jit`."""
    outermost, nested = jax.jit(function, compiler_options=_IN_ORDER, **options), jax.jit(function, **options)

    def call(*args: Any) -> T:
        return (nested if transforming() else outermost)(*args)

    return call


def transforming() -> bool:
    """Tell whether any JAX transformation is running. Its tracers may be hidden in a closure."""
    now = get_opaque_trace_state()
    with jax.core.eval_context():
        return now != get_opaque_trace_state()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"
