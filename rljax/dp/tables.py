"""Other libraries' tables, as rows of (state, action, next state, probability, reward)."""

from typing import Any, NamedTuple

import numpy as np

from rljax import inputs
from rljax.config import check_name
from rljax.dp.layout import Layout

TOY_TEXT = ("CliffWalking-v1", "CliffWalkingSlippery-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4")


class Rows(NamedTuple):
    """One array for each column, in the order that `MDP.from_rows` takes them."""

    state: Any
    action: Any
    next_state: Any
    probability: Any
    reward: Any
    terminated: Any = None


def of_table(table: Any) -> Rows:
    """Read a data frame or mapping by its columns' names, and anything else by position."""
    if isinstance(table, Rows):
        return table
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if hasattr(table, "keys"):
        names = {str(name).strip().lower().replace(" ", "_"): name for name in table}
        for name in names:
            check_name("column", name, Rows._fields)
        if missing := [name for name in Rows._fields[:5] if name not in names]:
            raise ValueError(f"The table has no column {missing[0]!r}.")
        return Rows(**{name: table[label] for name, label in names.items()})
    array = inputs.numbers("table", table)
    if array.ndim != 2 or array.shape[1] not in (5, 6):
        raise ValueError(
            f"Each row must be {Rows._fields[:5]}, perhaps with terminated, but the shape is {array.shape}."
        )
    return Rows(*array.T)


def of_scipy(matrix: Any, rewards: Any, terminated: Any, state: Any, action: Any) -> tuple[Rows, int]:
    """Return the rows of a matrix over pairs and successors, and the number of states."""
    from scipy import sparse

    if isinstance(matrix, list | tuple) or matrix.dtype == object:
        matrix = [sparse.coo_array(part) for part in matrix]
        states, actions = matrix[0].shape[1], len(matrix)
        if any(part.shape != (states, states) for part in matrix) or state is not None:
            raise ValueError(
                "A list of transitions must hold one [S, S] matrix for each action, and no more."
            )
        action, state = np.divmod(np.arange(states * actions), states)
        matrix = sparse.vstack(matrix)
    matrix = sparse.coo_array(matrix)
    pairs, states = matrix.shape
    if (state is None) != (action is None):
        raise TypeError("Pass both state= and action= to say which pair each row is, or neither.")
    if state is None:
        if pairs % states:
            raise ValueError(f"transitions must have shape [S * A, S], but got {matrix.shape}.")
        state, action = np.divmod(np.arange(pairs), pairs // states)
    state, action = (
        inputs.shaped("state", state, pairs=(pairs,)),
        inputs.shaped("action", action, pairs=(pairs,)),
    )
    inputs.Checks().refuse(
        ~inputs.is_index(state, states) | ~inputs.is_index(action, np.iinfo(np.int32).max),
        lambda row: f"Row {row} is state {state[row]}, action {action[row]}, but there are {states} states.",
    )
    state, action = state.astype(int), action.astype(int)
    shapes = {"rows": (pairs,), "S": (states,), "S_A": (states, int(action.max()) + 1)}
    # An empty row gets one entry of 0, so that it is refused, not taken for a masked action.
    empty = np.flatnonzero(np.bincount(matrix.row, minlength=pairs) == 0)
    pair, next_state = np.concatenate([matrix.row, empty]), np.pad(matrix.col, (0, len(empty)))

    def spread(name: str, given: Any, *forms: str) -> Any:
        if not np.ndim(given):
            return inputs.numbers(name, given)
        array = inputs.shaped(name, given, **{form: shapes[form] for form in forms})
        if array.ndim == 2:
            return array[state[pair], action[pair]]
        if "S" in forms and pairs == states and (state != np.arange(states)).any():
            raise ValueError(f"{name} could be by row or by state. Give it the shape [S, A].")
        return array[pair] if len(array) == pairs else array[state[pair]]

    dtype = inputs.precision(matrix.data, rewards)
    reward = spread("rewards", rewards, "rows", "S", "S_A").astype(dtype)
    ends = None if terminated is None else spread("terminated", terminated, "rows", "S_A")
    probability = np.pad(matrix.data, (0, len(empty))).astype(dtype)
    return Rows(state[pair], action[pair], next_state, probability, reward, ends), states


def of_gymnasium(env: Any) -> tuple[Rows, Any, Layout | None]:
    """Return a toy-text environment's rows, start distribution and layout."""
    if isinstance(env, str):
        import gymnasium

        env = gymnasium.make(check_name("Gymnasium environment", env, gymnasium.registry))
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P") or getattr(inner, "fickle_passenger", False):
        raise ValueError(f"{inner} has no table P of all its transitions, as FrozenLake-v1 and Taxi-v4 have.")
    rows = [
        (state, action, next_state, probability, reward, terminated)
        for state in range(len(inner.P))
        for action in range(len(inner.P[state]))
        for probability, next_state, reward, terminated in inner.P[state][action]
    ]
    layout = None
    if type(inner).__name__ == "FrozenLakeEnv":
        layout = Layout(inner.desc.shape, tuple("←↓→↑"), inner.desc.tobytes().decode().replace("F", "."))
    elif type(inner).__name__ == "CliffWalkingEnv":
        layout = Layout(inner.shape, tuple("↑→↓←"), "." * 36 + "S" + "C" * 10 + "G")
    return of_table(rows), getattr(inner, "initial_state_distrib", None), layout
