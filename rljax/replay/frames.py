"""Stacks of frames, with each frame stored once."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, Shaped, UInt32

_STEPS_PER_SPARE = 32  # An episode's opening stack takes room too. This is enough for 128 steps and 4 frames.


class Frames(struct.PyTreeNode):
    """A looped tape of frames, numbered as they come. A stack is kept as its k numbers.

    An episode's first stack goes on the tape whole, so it does not matter how the simulator pads it.
    """

    tape: Shaped[Array, "length *frame"]
    head: Int[Array, ""]
    written: UInt32[Array, ""]
    """The next frame's number. It wraps, and only differences count."""
    latest: UInt32[Array, "N k"]
    """Each stream's last stack."""

    @staticmethod
    def empty(stack: Shaped[Array, "k *frame"], steps: int, unroll: int, streams: int) -> "Frames":
        """Make room for the frames of `steps` transitions, which come in blocks [unroll, streams]."""
        k = len(stack)
        length = steps + steps // _STEPS_PER_SPARE + 2 * k * (k + unroll) * streams
        tape = jnp.zeros((length, *stack.shape[1:]), stack.dtype)
        return Frames(tape, jnp.int32(0), jnp.uint32(0), jnp.zeros((streams, k), jnp.uint32))

    @property
    def steps_assured(self) -> int:
        """How many of the latest transitions have all their frames, even if each wrote two whole stacks."""
        streams, k = self.latest.shape
        return (len(self.tape) // (2 * k * streams) - k) * streams

    def add(
        self,
        obs: Shaped[Array, "T N k *frame"],
        next_obs: Shaped[Array, "T N k *frame"],
        first: Bool[Array, "T N"],
    ) -> tuple["Frames", UInt32[Array, "T N k"], UInt32[Array, "T N k"]]:
        """Write the frames that are new, and return the numbers of both stacks."""
        k = obs.shape[2]
        first = first.at[0].set(first[0] | (self.written == 0))
        slides = (obs[:, :, 1:] == next_obs[:, :, :-1]).reshape(*first.shape, -1).all(-1)
        is_new = jnp.stack(
            [jnp.repeat(first[..., None], k, -1), ~slides[..., None] | (jnp.arange(k) == k - 1)], 2
        )
        places = jnp.cumsum(is_new, dtype=jnp.int32).reshape(is_new.shape) - 1

        def number(latest: Array, row: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            new, numbers = row
            before = jnp.where(new[:, 0], numbers[:, 0], latest)
            after = jnp.where(new[:, 1], numbers[:, 1], jnp.roll(before, -1, axis=-1))
            return after, (before, after)

        latest, numbers = jax.lax.scan(
            number, self.latest, (is_new, self.written + places.astype(jnp.uint32))
        )
        tape, length, count = self.tape, len(self.tape), is_new.sum(dtype=jnp.int32)
        slots = jnp.where(is_new, (self.head + places) % length, length)
        for side, stacks in enumerate((obs, next_obs)):
            tape = tape.at[slots[:, :, side]].set(stacks, mode="drop")
        return Frames(
            tape, (self.head + count) % length, self.written + count.astype(jnp.uint32), latest
        ), *numbers

    def holds(self, numbers: UInt32[Array, "*batch k"]) -> Bool[Array, "*batch"]:
        return (self.written - numbers <= len(self.tape)).all(-1)

    def read(self, numbers: UInt32[Array, "*batch k"]) -> Shaped[Array, "..."]:
        slots = (self.head - (self.written - numbers).astype(jnp.int32)) % len(self.tape)
        return self.tape.at[slots].get(mode="promise_in_bounds")
