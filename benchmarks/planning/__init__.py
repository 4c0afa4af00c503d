"""The planners beside QuantEcon and mdpax. Every model has γ = 0.99, and is solved to 1e-4 in float64."""

from typing import Any

from benchmarks.harness import NUMBA, Contender, Environment, Row, Table

GAMMA, TOLERANCE = 0.99, 1e-4
MDPAX = Environment("mdpax", ("mdpax==0.2.2",), same=("jax", "jaxlib"))

_METHODS = "mpi", "mpi k=5", "mpi k=80", "pi", "vi"
_MODELS = {
    "Random sparse, 100,000 × 8 × 5": ("random_mdp", 100_000, 8, 5),
    "Slippery grid, 300 × 300": ("slippery_grid", 300),
    "Random dense, 1000 × 10": ("dense", 1000, 10),
    "Car rental, 441 × 11": ("car_rental",),
    "Taxi, 500 × 6": ("gymnasium", "Taxi-v4"),
    "Maze, 150 × 150": ("maze", 150),
    "Queue, 20,000 × 6 × 3": ("queue", 20_000, 6),
    "Hub, 50,000 × 5, ragged": ("hub", 50_000),
    "Forest, 1,000,000 × 2": ("forest", 1_000_000),
    "Growth, dense, 301 × 101": ("simple_growth", 200, 100),
    "Random sparse, 5000 × 8 × 50": ("random_mdp", 5000, 8, 50),
    "Queue in sixes, 20,000 × 6 × 3": ("queue", 20_000, 6, 6),
    "FrozenLake, 64 × 4": ("gymnasium", "FrozenLake8x8-v1"),
}
_ODD_MODEL = "random_mdp", 30_011, 7, 3


def _quantecon(function: str, methods: tuple[str, ...] = _METHODS) -> list[Contender]:
    return [Contender("QuantEcon", f"planning.with_quantecon:{function}", (x,), NUMBA, x) for x in methods]


def _ours(solver: str, model: tuple[Any, ...]) -> Contender:
    return Contender("rljax", "planning.ours:solve", (solver, model))


def _batch(models: int, states: int, actions: int, **options: Any) -> Row:
    ways = {"`jit(vmap(solve))`": False, "`spread(solve)`": True}
    ours = [Contender(way, "planning.ours:batch", (ways[way], models, states, actions)) for way in ways]
    name = f"{models} dense models, {states} × {actions}"
    return Row(name, [*ours, *_quantecon("batch", ("pi", "mpi k=5", "mpi"))], **options)


def _other(name: str) -> Row:
    contenders = [Contender("Plain call", "planning.ours:other", (name, _ODD_MODEL))]
    return Row(f"`{name}`", contenders, short=name == "evaluate_policy")


_SOLVE = [
    Row(name, [_ours("solve", model), *_quantecon("solve")], short=name.startswith("Slippery"))
    for name, model in _MODELS.items()
]
_SWEEPING = Row(
    "Random sparse, 10,000 × 8 × 5",
    [_ours("value_iteration", ("random_mdp", 10_000, 8, 5)), *_quantecon("solve", ("vi",))],
    target=30,
)
_BATCHES = [
    _batch(1000, 20, 4, target=10, short=True),
    _batch(1000, 50, 5, target=10),
    _batch(333, 37, 3),
]
_OTHERS = [
    _other(name)
    for name in (
        "policy_iteration", "modified_policy_iteration", "soft_value_iteration", "relative_value_iteration",
        "backward_induction", "evaluate_policy", "occupancy", "estimate",
    )
]  # fmt: skip
_BESIDE_MDPAX = [
    Row(
        name,
        [_ours("solve", model), Contender("mdpax", "planning.with_mdpax:value_iteration", (), MDPAX)],
        repeats=1,
        long=True,
    )
    for name, model in _MODELS.items()
]
TABLES = [
    Table("Planning", None, _SOLVE, "QuantEcon", target=1, mean_target=2),
    Table("Value iteration", None, [_SWEEPING], "QuantEcon"),
    Table("Batches", None, _BATCHES, "QuantEcon", target=1),
    Table("Other planners", None, _OTHERS),
    Table("Beside mdpax", None, _BESIDE_MDPAX, "mdpax"),
]
