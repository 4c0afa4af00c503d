"""Published planning problems. See reference.py."""

import numpy as np

from benchmarks.reference_checks import Findings, exact
from rljax import dp
from rljax.dp import problems
from rljax.plot.curves import panels


def gridworlds() -> Findings:
    """Gridworlds.

    S&B examples 3.5 and 3.8 (5 × 5, γ = 0.9) and 4.1 (4 × 4, γ = 1). These are the values of the top row.
    """
    large, small = problems.gridworld_5x5(), problems.gridworld_4x4()
    at_random = [dp.evaluate_policy(mdp, np.full((mdp.num_states, 4), 0.25)) for mdp in (large, small)]
    best = dp.solve(large), dp.solve(small)
    yield exact("5 × 5, random", [3.308996, 8.789292, 4.427619, 5.322368, 1.492179], at_random[0][:5])
    yield exact("5 × 5, optimal", [21.977485, 24.419428, 21.977485, 19.419428, 17.477485], best[0].values[:5])
    yield exact("4 × 4, random", [0, -14, -20, -22], at_random[1][:4])
    yield exact("4 × 4, optimal", [0, -1, -2, -3], best[1].values[:4])
    for ax, solution in zip(panels(2, size=(11, 4)), best, strict=True):
        figure = solution.plot(ax=ax)
    yield figure


def car_rental() -> Findings:
    """Jack's car rental.

    S&B example 4.2, with no tail of a Poisson distribution dropped. Policy iteration starts from "never
    move".
    """
    solution = dp.policy_iteration(problems.car_rental(), initial_policy=[5] * 441, history=True)
    values, moved = solution.values.reshape(21, 21), solution.history.policies.reshape(-1, 21, 21) - 5
    yield exact(
        "v(0, 0), v(10, 10), v(20, 20)", [421.414063, 574.948324, 636.989607], values.diagonal()[::10]
    )
    yield exact("Cars moved at (20, 0) and (0, 20)", [5, -4], [moved[-1, 20, 0], moved[-1, 0, 20]], 0)
    yield exact("Changes of policy", 4, solution.iterations - 1, 0)

    axes = panels(len(moved), size=(12, 2.7))
    for step, (ax, cars) in enumerate(zip(axes, moved, strict=True)):
        image = ax.imshow(cars, cmap="RdBu", vmin=-5, vmax=5, origin="lower")
        ticks = [0, 10, 20]
        ax.set(title=f"policy {step}", xlabel="cars at the second site", xticks=ticks, yticks=ticks)
    axes[0].set_ylabel("cars at the first site")
    yield axes[0].figure.colorbar(image, ax=axes, label="cars moved").ax.figure


def gambler() -> Findings:
    """The gambler.

    S&B example 4.3, with a chance of 0.4 and γ = 1. Of tied stakes, the picture has the smallest.
    """
    solution = dp.solve(problems.gambler())
    yield exact("v(25), v(50), v(75)", [0.16, 0.4, 0.64], solution.values[[25, 50, 75]])
    yield exact("v(1), v(10), v(99)", [0.00206562, 0.0434635, 0.96433297], solution.values[[1, 10, 99]], 1e-8)
    for capital, stakes in {50: [50], 51: [1, 49], 64: [11, 14, 36]}.items():
        best = solution.action_values[capital] > solution.values[capital] - 1e-9
        yield exact(f"Best stakes at {capital}", stakes, np.flatnonzero(best), 0)
    yield solution.plot()


def other_libraries_examples() -> Findings:
    """Forest and growth.

    pymdptoolbox's default forest, and QuantEcon's simple growth model, both with γ = 0.9.
    """
    growth = dp.solve(problems.simple_growth())
    yield exact("Forest, values", [26.244, 29.484, 33.484], dp.solve(problems.forest()).values)
    yield exact("Growth, v(0) and v(15)", [19.017402, 23.277618], growth.values[[0, 15]])
    yield exact("Growth, policy", [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 5, 5, 5], growth.policy, 0)


def toy_text() -> Findings:
    """Gymnasium's toy text.

    The optimal value at the start of Gymnasium 1.3's tables, with no time limit, at γ = 0.99 and γ = 1.
    """
    expected = {
        "FrozenLake-v1": [0.54202593, 0.82352941],
        "FrozenLake8x8-v1": [0.41464036, 1],
        "Taxi-v4": [6.32746431, 7.93],
        "CliffWalking-v1": [-12.2478977, -13],
    }
    for name, values in expected.items():
        models = [dp.MDP.from_gymnasium(name, gamma) for gamma in (0.99, 1)]
        yield exact(name, values, [mdp.start @ dp.solve(mdp).values for mdp in models])


STUDIES = [gridworlds, car_rental, gambler, other_libraries_examples, toy_text]
