"""A folder with a JSON index and named arrays. A save counts from the moment that its index is renamed."""

import contextlib
import functools
import json
import math
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

Arrays = dict[str, Any]
"""NumPy arrays by name."""
Index = dict[str, Any]
Location = str | os.PathLike[str]

FORMAT = 1
INDEX = "rljax.json"

_DRAFT, _LOCK = "rljax-draft-", "rljax.lock"
_ARRAYS = "rljax-arrays-"
_SMALL, _SMALL_BYTES = "small", 2**20
_PACKAGES = ("rljax", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy", "orbax-checkpoint")


class CheckpointError(ValueError):
    """What is on disk is damaged, or is not what the call describes. It has been left as it was."""


def locate(path: Location) -> Path:
    return Path(path).expanduser().resolve()


@contextlib.contextmanager
def claim(folder: Path, kind: str) -> Iterator[None]:
    """Become the only writer of a folder that is new or already holds this kind of thing."""
    import filelock

    if (folder / INDEX).exists():
        if (found := read_index(folder)["kind"]) != kind:
            raise CheckpointError(f"{folder} holds a saved {found}, not a {kind}. Choose another folder.")
    elif folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise CheckpointError(
            f"{folder} is in use, and has no {INDEX}: it is no checkpoint, or a damaged one. "
            "Choose a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(
            f"Another process or call is writing to {folder}. Wait for it to end, or choose another folder."
        ) from None
    with lock:
        yield


def write(folder: Path, kind: str, contents: Index, arrays: Arrays) -> None:
    """Replace what the folder holds. If this fails or is killed, the earlier save stays whole."""
    stamp = uuid.uuid4().hex[:12]
    home, draft = folder / f"{_ARRAYS}{stamp}", folder / f"{_DRAFT}{stamp}"
    index = {
        "format": FORMAT,
        "kind": kind,
        "versions": _versions(),
        **contents,
        "arrays_in": home.name,
        "arrays": [
            [name, _bundle_of(i, array), array.dtype.name, array.shape, _checksum(array)]
            for i, (name, array) in enumerate(arrays.items())
        ],
    }
    text = json.dumps({**index, "checksum": fingerprint(index)})
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if bundles := _bundled(arrays):
            from rljax.storage import orbax_io

            orbax_io.write(home, bundles)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except (OSError, ValueError) as failure:  # orbax's back end reports a full disk as a ValueError.
        _remove([home, draft])
        raise OSError(
            f"Could not save to {folder}: {_cause(failure)}. Whatever was saved before is whole."
        ) from failure
    draft.replace(folder / INDEX)
    _remove(
        [entry for entry in folder.iterdir() if entry.name.startswith((_ARRAYS, _DRAFT)) and entry != home]
    )


def read_index(folder: Path) -> Index:
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(f"Nothing is saved in {folder}: it has no {INDEX}.")
    try:
        index = json.loads((folder / INDEX).read_bytes())
        is_newer, is_whole = index["format"] > FORMAT, index.pop("checksum", None) == fingerprint(index)
    except (ValueError, KeyError, TypeError) as failure:
        raise CheckpointError(f"{folder / INDEX} is damaged: it cannot be read.") from failure
    if is_newer:
        raise CheckpointError(
            f"{folder} has format {index['format']}, but this rljax reads up to {FORMAT}. Upgrade rljax."
        )
    if not is_whole:
        raise CheckpointError(f"{folder / INDEX} is damaged or was edited: its checksum is wrong.")
    return index


def read_arrays(folder: Path, index: Index) -> Arrays:
    from rljax.storage import orbax_io

    home, arrays = folder / index["arrays_in"], {}
    try:
        bundles = orbax_io.read(home) if any(all(entry[3]) for entry in index["arrays"]) else {}
    except MemoryError:
        raise
    except Exception as failure:  # Each of orbax's files fails in a way of its own.
        raise CheckpointError(f"{home} is damaged: its arrays cannot be read.") from failure
    for name, bundle, dtype, shape, checksum in index["arrays"]:
        size, rest = math.prod(shape) * jnp.dtype(dtype).itemsize, _bytes(bundles.get(bundle, np.zeros(0)))
        data, bundles[bundle] = rest[:size], rest[size:]
        if data.size != size or _checksum(data) != checksum:
            raise CheckpointError(f"{home} is damaged: {name} is not as it was saved.")
        arrays[name] = (data.copy() if bundle == _SMALL else data).view(jnp.dtype(dtype)).reshape(shape)
    return arrays


def _bundle_of(position: int, array: np.ndarray) -> str:
    """orbax's cost is by the array, and it refuses an empty one. So small ones lie end to end, as bytes."""
    return _SMALL if array.nbytes < _SMALL_BYTES else str(position)


def _bundled(arrays: Arrays) -> Arrays:
    bundles: dict[str, list[np.ndarray]] = {}
    for position, array in enumerate(arrays.values()):
        if array.size:
            bundles.setdefault(_bundle_of(position, array), []).append(_bytes(array))
    return {name: parts[0] if len(parts) == 1 else np.concatenate(parts) for name, parts in bundles.items()}


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ravel(array).view(np.uint8)


def fingerprint(contents: Any) -> int:
    return zlib.crc32(json.dumps(contents).encode())


@functools.cache
def _versions() -> dict[str, str]:
    """rljax has none if it runs from a checkout that was never installed."""
    return {name: found.version for name in _PACKAGES for found in distributions(name=name)}


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(_bytes(array).data)


def _cause(failure: Exception) -> str:
    """orbax's back end buries the system's error number in a long text."""
    code = re.search(r"os_error_code='(\d+)'", str(failure))
    return os.strerror(int(code[1])) if code else str(failure)


def _is_ours(entry: Path) -> bool:
    return entry.name.startswith((_ARRAYS, _DRAFT, _LOCK))


def _remove(entries: list[Path]) -> None:
    for entry in entries:
        with contextlib.suppress(OSError):  # A leftover costs only space, and the next save tries again.
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
