import jax
import pytest

_EVENTS = []
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: _EVENTS.append(event))


@pytest.fixture
def compilations():
    """A function that counts the programs compiled since it was last called."""

    def count():
        compiled = sum(event.endswith("backend_compile_duration") for event in _EVENTS)
        _EVENTS.clear()
        return compiled

    count()
    return count


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """Each compiled kernel holds memory maps, and a process may have only so many."""
    yield
    jax.clear_caches()
