"""Processes under `jax.distributed`. Each trains its own groups, and they meet only before and after."""

import contextlib
import io
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from rljax.storage.folders import Arrays

_PIECE = 2**26  # Bytes. Every process's piece passes through one device's memory.


def gather(message: bytes) -> list[bytes]:
    """Return every process's message. All of them must call this."""
    if jax.process_count() == 1:
        return [message]
    from jax.experimental.multihost_utils import process_allgather

    sizes = process_allgather(np.array([len(message)], np.uint64).view(np.uint32)).view(np.uint64).ravel()
    padded = np.frombuffer(message.ljust(int(sizes.max())), np.uint8)
    pieces = [process_allgather(padded[first : first + _PIECE]) for first in range(0, len(padded), _PIECE)]
    return [b"".join(piece[i].tobytes() for piece in pieces)[:size] for i, size in enumerate(sizes)]


def least(*numbers: float) -> list[int]:
    """Return the smallest of each number over the processes."""
    rows = [np.frombuffer(message, np.int64) for message in gather(np.array(numbers, np.int64).tobytes())]
    return np.min(rows, axis=0).tolist()


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Leave this block at the same time. If one process fails in it, all do, so that none waits for ever."""
    try:
        yield
    except Exception as failure:
        gather(f"{type(failure).__name__}: {failure}".encode())
        raise
    for process, complaint in enumerate(gather(b"")):
        if complaint:
            raise RuntimeError(f"Process {process} of the sweep failed with {complaint.decode()}")


def pooled(own: dict[str, Arrays]) -> dict[str, Arrays]:
    """Merge what each process has, by name."""
    if jax.process_count() == 1:
        return own
    file = io.BytesIO()
    flat = {
        f"{owner}|{x.dtype.name}|{name}": x for owner, arrays in own.items() for name, x in arrays.items()
    }
    np.savez(file, **flat)
    merged: dict[str, Arrays] = {}
    archives = (np.load(io.BytesIO(message)).items() for message in gather(file.getvalue()))
    for key, array in itertools.chain.from_iterable(archives):
        owner, dtype, name = key.split("|", 2)
        merged.setdefault(owner, {})[name] = array.view(jnp.dtype(dtype))  # NumPy forgets bfloat16.
    return merged
