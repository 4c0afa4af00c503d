"""The two tiers of tests, and what keeps them quick. Nearly all of a test's time goes to compiling."""

import gc
from fnmatch import fnmatchcase

import jax
import pytest
from jax._src import compiler

# These compile in under a third of the time, to programs that take about half as long again to run.
_QUICKLY = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
if jax.__version_info__ < (0, 11):
    _QUICKLY["xla_cpu_use_fusion_emitters"] = False
_MOST_PROGRAMS = 1000  # Each holds memory, and memory maps, of which a process may have only so many.


class _Compiler:
    options = _QUICKLY
    optimising = False
    programs = 0
    programs_when_cleared = 0

    @classmethod
    def clear(cls):
        jax.clear_caches()
        gc.collect()
        cls.programs_when_cleared = cls.programs


def _get_compile_options(*, env_options_overrides=None, _original=compiler.get_compile_options, **others):
    """JAX's settings cannot change these options for one test, and XLA reads XLA_FLAGS only once."""
    options = {} if _Compiler.optimising else _Compiler.options
    return _original(env_options_overrides=options | (env_options_overrides or {}), **others)


def _count_program(event, *_, **__):
    _Compiler.programs += event.endswith("backend_compile_duration")


def pytest_configure(config):
    for marker in (
        "optimised: compile as for users. For long runs, subprocesses and checks of the compiled program",
        "slow_except(*ids): cases other than those whose ids match these patterns are slow",
    ):
        config.addinivalue_line("markers", marker)
    compiler.get_compile_options = _get_compile_options
    jax.monitoring.register_event_duration_secs_listener(_count_program)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    gc.set_threshold(50_000, 20, 100)  # Tracing makes many objects, and little garbage.


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    made = yield
    cases = made if isinstance(made, list) else []
    if cases and (marker := cases[0].get_closest_marker("slow_except")):
        matches = [[case for case in cases if fnmatchcase(case.callspec.id, id_)] for id_ in marker.args]
        if not all(matches):
            raise ValueError(f"slow_except{marker.args} must match among {[case.name for case in cases]}.")
        for case in set(cases).difference(*matches):
            case.add_marker("slow")
    return made


def pytest_collection_modifyitems(items):
    """Changing the compiler's options drops every program, so do it once in a file."""
    files = {path: order for order, path in enumerate(dict.fromkeys(item.path for item in items))}
    items.sort(key=lambda item: (files[item.path], bool(item.get_closest_marker("optimised"))))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if (optimising := bool(item.get_closest_marker("optimised"))) != _Compiler.optimising:
        _Compiler.optimising = optimising
        _Compiler.clear()


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """An optimised program has maps for each of its kernels. A quick one has few, and is worth keeping."""
    yield
    quick = _Compiler.options.get("xla_cpu_use_fusion_emitters") is False and not _Compiler.optimising
    if not quick or _Compiler.programs > _Compiler.programs_when_cleared + _MOST_PROGRAMS:
        _Compiler.clear()


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    """The command keeps its compiled programs there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def compilations():
    """A function that counts the programs compiled since it was last called."""
    seen = _Compiler.programs

    def count():
        nonlocal seen
        before, seen = seen, _Compiler.programs
        return seen - before

    return count
