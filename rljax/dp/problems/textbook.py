"""Problems from books and from other libraries' examples."""

import numpy as np

from rljax.config import Real, check_count, check_finite, check_fraction, check_real
from rljax.dp.layout import Layout
from rljax.dp.model import MDP, check_fits


def car_rental(cars: int = 20, max_move: int = 5, *, gamma: Real = 0.9) -> MDP:
    """Jack's car rental: move cars between two sites overnight (Sutton & Barto 2018, example 4.2).

    State `i * (cars + 1) + j` has i cars at the first site and j at the second. Action `m + max_move`
    moves m from the first to the second. No Poisson tail is dropped: each is lumped on its cap.
    """
    from scipy.stats import poisson

    cars, max_move = check_count("cars", cars), check_count("max_move", max_move, 0)
    check_fits((cars + 1) ** 4 * (2 * max_move + 1))
    stock = np.arange(cars + 1)

    def capped(mean: float, cap: np.ndarray, count: np.ndarray) -> np.ndarray:
        """The chance that min(Poisson, cap) is `count`."""
        return np.where(count == cap, poisson.sf(count - 1, mean), poisson.pmf(count, mean) * (count < cap))

    def day(requests: float, returns: float) -> tuple[np.ndarray, np.ndarray]:
        """From the morning's stock: the chances of the evening's, and the mean number rented."""
        before, after = stock[:, None], stock
        left = capped(requests, before, before - after)
        return left @ capped(returns, cars - before, after - before), stock - left @ stock

    (first_day, first_rented), (second_day, second_rented) = day(3, 3), day(4, 2)
    i, j = (site[:, None] for site in np.divmod(np.arange((cars + 1) ** 2), cars + 1))
    move = np.arange(-max_move, max_move + 1)
    first, second = np.clip(i - move, 0, cars), np.clip(j + move, 0, cars)
    transitions = np.einsum("sai,saj->saij", first_day[first], second_day[second]).reshape(*first.shape, -1)
    rewards = 10 * (first_rented[first] + second_rented[second]) - 2 * abs(move)
    mdp = MDP.from_dense(transitions, rewards, gamma, allowed=(-j <= move) & (move <= i))
    return mdp.with_layout(Layout((cars + 1, cars + 1), tuple(map(str, move))))


def gambler(goal: int = 100, win: Real = 0.4, *, gamma: Real = 1.0) -> MDP:
    """The gambler: stake on coin flips until ruin or the goal, which pays 1 (Sutton & Barto, example 4.3).

    The state is the capital and the action is the stake. Staking 0 is masked.
    """
    goal, win = check_count("goal", goal, 2), check_fraction("win", win)
    check_fits((goal + 1) * (goal + 2))
    capital, stake = np.indices((goal + 1, goal // 2 + 1))
    successors = np.stack([capital + stake, capital - stake], -1).clip(0, goal)
    chances = win * np.broadcast_to([1.0, -1.0], successors.shape) + np.array([0.0, 1.0])
    allowed = (stake >= 1) & (stake <= np.minimum(capital, goal - capital))
    ends = np.isin(np.arange(goal + 1), (0, goal))
    return MDP.from_sparse(successors, chances, successors == goal, gamma, terminated=ends, allowed=allowed)


def forest(
    states: int = 3, fire: Real = 0.1, wait_reward: float = 4, cut_reward: float = 2, *, gamma: Real = 0.9
) -> MDP:
    """Forest management: wait (0) and risk a fire, or cut (1), as in pymdptoolbox's example.

    The state is the forest's age. Cutting pays 1, or nothing at age 0. The two rewards are the oldest age's.
    """
    states, fire = check_count("states", states, 2), check_fraction("fire", fire)
    check_fits(4 * states)
    successors, rewards = np.zeros((states, 2, 2), int), np.zeros((states, 2))
    successors[:, 0, 0] = np.minimum(np.arange(states) + 1, states - 1)
    rewards[1:, 1] = 1
    rewards[-1] = (
        check_finite("wait_reward", wait_reward),
        check_finite("cut_reward", cut_reward),
    )
    chances = fire * np.broadcast_to([-1.0, 1.0], successors.shape) + np.array([1.0, 0.0])
    return MDP.from_sparse(successors, chances, rewards, gamma)


def simple_growth(
    max_output: int = 10, max_storage: int = 5, exponent: float = 0.5, *, gamma: Real = 0.9
) -> MDP:
    """Simple growth: store part of a stock and consume the rest, as in QuantEcon's example.

    Consuming c pays c^exponent. The next stock is what was stored plus a uniform 0 to `max_output`.
    """
    outputs, actions = (
        check_count("max_output", max_output, 0) + 1,
        check_count("max_storage", max_storage, 0) + 1,
    )
    check_fits((outputs + actions) ** 2 * actions)
    stock, stored = np.indices((outputs + actions - 1, actions))
    output = np.arange(len(stock)) - stored[..., None]
    rewards = np.maximum(stock - stored, 0) ** float(check_real("exponent", exponent))
    return MDP.from_dense(
        ((output >= 0) & (output < outputs)) / outputs, rewards, gamma, allowed=stored <= stock
    )


def random_walk(states: int = 5, left_reward: float = 0, *, gamma: Real = 1.0) -> MDP:
    """Step left (0) or right (1) from the middle of a row, until off an end (Sutton & Barto, example 6.2).

    Leaving on the right pays 1. The uniformly random policy makes it the random walk. Example 7.1 has 19
    states, and a `left_reward` of -1.
    """
    states = check_count("states", states)
    check_fits(2 * states)
    reached = np.arange(states)[:, None, None] + np.array([[-1], [1]])
    rewards = (reached == states) + (reached < 0) * check_finite("left_reward", left_reward)
    inside = reached.clip(0, states - 1)
    return MDP.from_sparse(
        inside, np.ones(reached.shape), rewards, gamma, terminated=inside != reached, start=states // 2
    )
