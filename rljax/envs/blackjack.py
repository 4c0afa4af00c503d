"""Blackjack, with an endless deck."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Key

from rljax.config import check_count, check_switch, or_none, static
from rljax.envs.task import Task
from rljax.keys import uniform_below
from rljax.spaces import Discrete

_CARD_CHANCES = np.array([1] * 9 + [4]) / 13  # Ace to ten.
_DEALER_SCORES = np.array([0, 17, 18, 19, 20, 21, 22], np.int32)  # Going bust scores 0, and a natural 22.


class Hand(NamedTuple):
    total: Int[Array, ""]
    showing: Int[Array, ""]
    usable_ace: Bool[Array, ""]
    natural: Bool[Array, ""]


def _check_hand(name: str, hand: Any) -> tuple[int, int, bool]:
    if np.shape(hand) != (3,):
        raise ValueError(f"{name} must be (total, dealer's card, usable ace), but got {hand!r}.")
    usable = check_switch("The usable ace", hand[2])
    return (
        check_count("The total", hand[0], 12 if usable else 4, 21),
        check_count("The card", hand[1], 1, 10),
        usable,
    )


class Blackjack(Task, kw_only=True):
    """Stick (0) or hit (1), to win 1, draw or lose 1 (Sutton & Barto 2018, example 5.1).

    It observes (total, dealer's card, usable ace), as Gymnasium's does. The dealer stands on every 17. A
    natural, 21 in the first two cards, beats any other hand of the dealer's, and the dealer's counts as 21.
    """

    hand: tuple[int, int, bool] | None = static(None, _check_hand)
    """The observation to start every episode from; by default cards are dealt."""
    time_limit: int | None = static(32, or_none(check_count))
    """No hand lasts this long. It tells Monte Carlo agents how much room to make."""

    observation_space = (Discrete(32), Discrete(11), Discrete(2))
    action_space = Discrete(2)

    def start(self, key: Key[Array, ""]) -> Hand:
        if self.hand is not None:
            return Hand(*map(jnp.asarray, (*self.hand, False)))
        first, second, showing = _cards(key, (3,))
        total, usable = _add(*_add(0, False, first), second)
        return Hand(total, showing, usable, total == 21)

    def advance(self, key: Key[Array, ""], state: Hand, action: Int[Array, ""]) -> tuple[Hand, Array, Array]:
        # Only one of the two draws is used, so they can share the key.
        total, usable = _add(state.total, state.usable_ace, _cards(key, ()))
        ending = (
            jnp.asarray(_dealer_endings(), jnp.float32)[state.showing - 1] <= jax.random.uniform(key)
        ).sum()
        dealer = jnp.asarray(_DEALER_SCORES)[ending]
        outcome = jnp.where(state.natural, dealer < 22, jnp.sign(state.total - jnp.minimum(dealer, 21)))
        hit = action == 1
        hand = Hand(
            jnp.where(hit, total, state.total),
            state.showing,
            jnp.where(hit, usable, state.usable_ace),
            jnp.bool(False),
        )
        return hand, jnp.where(hit, -1 * (total > 21), outcome), ~hit | (total > 21)

    def observe(self, state: Hand) -> tuple[Array, Array, Array]:
        return state.total, state.showing, state.usable_ace


def _cards(key: Key[Array, ""], shape: tuple[int, ...]) -> Int[Array, "..."]:
    return jnp.minimum(uniform_below(jax.random.bits(key, shape, jnp.uint32), 13) + 1, 10)


def _add(total: Any, usable_ace: Any, card: Any) -> tuple[Any, Any]:
    """Add a card. One ace counts 11 while that does not bust the hand."""
    hard = total - 10 * usable_ace + card
    usable = (usable_ace | (card == 1)) & (hard <= 11)
    return hard + 10 * usable, usable


@functools.cache
def _dealer_endings() -> np.ndarray:
    """For each card showing, the cumulative chances of the dealer's scores, but for the last."""

    def chances(total: int, usable: bool, cards: int) -> Any:
        if total < 17:
            return sum(
                p * play(*_add(total, usable, card), min(cards + 1, 3))
                for card, p in enumerate(_CARD_CHANCES, 1)
            )
        return (0 if total > 21 else 22 if (total, cards) == (21, 2) else total) == _DEALER_SCORES

    play = functools.cache(chances)
    return np.cumsum([play(*_add(0, False, card), 1) for card in range(1, 11)], 1)[:, :-1]
