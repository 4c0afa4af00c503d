"""orbax, set up for flat NumPy arrays that belong to one host. Importing it takes a second."""

import asyncio
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath

_CHUNK_BYTES = 2**22  # Larger ones need fresh memory, and are several times slower to write.


def write(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    folder.mkdir()
    _handler().save(epath.Path(folder), args=ocp.args.PyTreeSave(arrays))


def read(folder: Path) -> dict[str, np.ndarray]:
    return _handler().restore(epath.Path(folder))


class _OnEveryHost(ocp.type_handlers.NumpyHandler):
    """orbax takes a NumPy array to be the same on all hosts, and silently writes it only on the first."""

    async def serialize(
        self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None
    ) -> list[Any]:
        async def store(flat: np.ndarray, info: Any) -> None:
            chunk = (min(flat.size, _CHUNK_BYTES // flat.itemsize),)
            spec = ocp.type_handlers.get_json_tspec_write(info, False, flat.shape, chunk, flat.dtype)
            target = await tensorstore.open(spec, create=True, open=True, context=info.ts_context)
            await target.write(flat, can_reference_source_data_indefinitely=True)

        # All must have ended before a failure is acted on.
        for outcome in await asyncio.gather(*map(store, values, infos), return_exceptions=True):
            if outcome is not None:
                raise outcome
        return []


@functools.cache
def _handler() -> Any:
    host, types = jax.process_index(), ocp.type_handlers
    return ocp.PyTreeCheckpointHandler(
        use_ocdbt=False,  # Its merge takes brackets in a path for a pattern, and then loses the arrays.
        use_compression=False,  # Weights and observations hardly compress, and it is five times as slow.
        multiprocessing_options=ocp.options.MultiprocessingOptions(
            primary_host=host, active_processes={host}
        ),
        type_handler_registry=types.create_type_handler_registry(
            (np.ndarray, _OnEveryHost()), (jax.Array, types.ArrayHandler(array_metadata_store=None))
        ),
    )
