"""orbax, set up for flat NumPy arrays that belong to one host. Importing it takes a second."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore

_CHUNK_BYTES = 2**24  # A save copies a chunk at a time.


class _OnEveryHost(ocp.type_handlers.NumpyHandler):
    """orbax takes a NumPy array to be the same on all hosts, and silently writes it only on the first."""

    async def serialize(
        self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None
    ) -> list[Any]:
        for flat, info in zip(values, infos, strict=True):
            await info.await_path_creation()
            chunk, host = min(flat.size, _CHUNK_BYTES // flat.itemsize), jax.process_index()
            spec = ocp.type_handlers.get_json_tspec_write(info, True, flat.shape, (chunk,), flat.dtype, host)
            store = await tensorstore.open(spec, create=True, open=True, context=info.ts_context)
            for first in range(0, flat.size, chunk):
                await store[first : min(first + chunk, flat.size)].write(flat[first : first + chunk])
        return []


def checkpointer() -> Any:
    """Each host saves its own runs, so it must not wait for the others."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False,  # Weights and observations hardly compress, and it is five times as slow.
        multiprocessing_options=alone,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry((np.ndarray, _OnEveryHost())),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
