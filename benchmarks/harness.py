"""What every benchmark needs: the peers' environments, fresh processes, and tables."""

import json
import os
import platform
import subprocess
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def peer_python(name: str, *requirements: str) -> Path:
    """Build an environment of a peer's own, once, and return its interpreter."""
    home = HERE / ".peers" / f"{name}-python{platform.python_version()}"
    python = home / "bin" / "python"
    if not (home / "ready").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        (home / "ready").touch()
    return python


def pinned(*names: str) -> list[str]:
    """Ask for the versions that are installed here."""
    return [f"{name}=={version(name)}" for name in names]


def measure(python: Path | str, script: str, *arguments: str, timeout: float | None = None) -> Any:
    """Run a script in a fresh process, where every compilation is cold. Its last line is its JSON result."""
    # OpenBLAS picks its fastest kernels only when nothing overrides its choice.
    cold = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    cold["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    command = [python, HERE / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=cold, timeout=timeout, check=False)
    if done.returncode:
        raise RuntimeError(f"{script} failed on {arguments}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def describe_setup(*packages: str) -> dict[str, str]:
    setup = {name: version(name) for name in packages}
    setup |= {"Python": platform.python_version(), "cores": f"{os.cpu_count()} {platform.machine()}"}
    print(", ".join(f"{name} {value}" for name, value in setup.items()))
    return setup


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
