"""The batch solvers of `rljax.linear`, on logs of random actions on the pendulum."""

from benchmarks.harness import Contender, Row, Table

GAMMA, ACTIONS, ITERATIONS = 0.95, 3, 20
LOGS, SAMPLES = 100, 8600  # About 1000 episodes in each.


def _lspi(dtype: str) -> Row:
    contenders = [
        Contender("`spread(lspi)`", "linear.ours:lspi", (dtype, True)),
        Contender("`jit(vmap(lspi))`", "linear.ours:lspi", (dtype, False)),
        Contender("NumPy", "linear.with_numpy:lspi"),
    ]
    return Row(dtype, contenders, long=dtype == "float32")


def _plain(name: str) -> Row:
    contenders = [Contender("Plain call", "linear.ours:plain", (name, 50_000, 101))]
    return Row(f"`{name}`", contenders, short=name == "lstd")


_SOLVERS = "lstd", "brm", "lstdq", "lspi", "sampled_linear_model", "sampled_bellman_error", "fit_encoder"
TABLES = [
    Table("LSPI", "Logs", [_lspi("float64"), _lspi("float32")], "NumPy", target=1),
    Table("Linear solvers", "Transitions", [_plain(name) for name in _SOLVERS]),
]
