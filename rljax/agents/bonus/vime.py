"""Variational information maximising exploration (Houthooft et al. 2016)."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax.agents.bonus.learnt import LearntBonus, Step
from rljax.config import Real, check_positive, real
from rljax.networks.bayesian import BayesianMLP
from rljax.networks.network import Params


class VIME(LearntBonus, kw_only=True):
    """What a transition tells about the dynamics: KL(belief after it ‖ belief before it).

    The belief is a Bayesian network from the observation and action to the next observation.
    """

    prior_std: Real = real(0.5, check_positive)
    """Spread of each weight's prior."""
    noise_std: Real = real(5.0, check_positive)
    """Spread of the likelihood, in standard deviations of the observations."""

    def initial_params(self, key: Key[Array, ""], example: Step) -> Params:
        return self._model(example).init(key, _cause(example))

    def novelty(self, params: Params, steps: Step) -> Float[Array, " N"]:
        return self._model(steps).apply(params, _cause(steps), steps.next_obs, method="information_gain")  # type: ignore[return-value]

    def loss(self, params: Params, key: Key[Array, ""], batch: Step, data_size: Real) -> Float[Array, ""]:
        """The negative ELBO of all that replay holds, for each transition."""
        model = self._model(batch).bind(params)
        fits = model.log_likelihood(_cause(batch), batch.next_obs, key)
        return model.kl() / data_size - jnp.where(batch.counts, fits, 0).mean()

    def _model(self, steps: Step) -> BayesianMLP:
        return BayesianMLP(steps.next_obs.shape[1], self.hidden, self.prior_std, self.noise_std)


def _cause(steps: Step) -> Float[Array, "N inputs"]:
    return jnp.hstack([steps.obs, steps.action])
