"""Keeping compiled programs between commands, in JAX's persistent cache."""

import os
import stat
from pathlib import Path

import jax

_SETTINGS = {
    "jax_compilation_cache_max_size": 256 * 2**20,  # Past this, the least recently used go.
    "jax_persistent_cache_min_compile_time_secs": 0.05,
}


def reuse_compilations() -> None:
    """Point JAX at the user's cache folder, unless they have chosen another or switched caching off."""
    own = jax.config.values
    chosen = own["jax_compilation_cache_dir"] is not None or not own["jax_enable_compilation_cache"]
    if chosen or not (folder := _private_folder()):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    for name, value in _SETTINGS.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)


def _private_folder() -> Path | None:
    """The cache holds machine code, so a folder that anyone else could write to is not used."""
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "rljax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except (OSError, RuntimeError):  # The home is read-only, or there is none.
        return None
    shared = os.name == "posix" and (
        found.st_uid != os.getuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )
    return folder if not shared and os.access(folder, os.W_OK) else None
