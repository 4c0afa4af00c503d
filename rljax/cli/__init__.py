"""The `rljax` command."""

import importlib
import sys
import warnings
from collections.abc import Sequence

USAGE = """\
Reinforcement learning in JAX, on many seeds at once.

  rljax train AGENT... --env ID...       train, then print the final returns and draw the learning curves
  rljax train AGENT --help               every option and hyperparameter of that agent
  rljax report DIR... [OPTIONS]          compare and draw the sweeps that 'train --out DIR' saved
  rljax evaluate DIR [OPTIONS]           play saved policies on new episodes, and animate or export one
  rljax solve NAME [OPTIONS]             solve a finite MDP, and print its values, policy and error bound
  rljax bandit [POLICY ...] [OPTIONS]    compare bandit policies on a problem
  rljax list [agents | envs | models]    what there is to train, to train on and to solve

Example: rljax train dqn --env CartPole-v1 --seeds 32"""

_MODULES = {
    "train": "train",
    "report": "report",
    "evaluate": "evaluate",
    "solve": "solve",
    "bandit": "bandit",
    "list": "listing",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A mistake costs one line on standard error."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or {"-h", "--help"} & {*words[: 1 if words[0].lower() not in ("train", "list") else 2]}:
        print(USAGE)
        return 0
    try:
        from rljax.cli import cache  # These load JAX, which the help does without.
        from rljax.config import check_name

        if arguments is None:  # Called from other code, the process's settings are not ours to change.
            cache.reuse_compilations()
        command = importlib.import_module(f"rljax.cli.{_MODULES[check_name('command', words[0], _MODULES)]}")
        with warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            return command.run(words[1:])
    except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as mistake:
        _complain("error", mistake)
        return 2
    except KeyboardInterrupt as interruption:
        _complain("error", f"Interrupted. {interruption}")
        return 130


def _complain(kind: str, message: object) -> None:
    print(f"rljax: {kind}:", *str(message).split(), file=sys.stderr)
