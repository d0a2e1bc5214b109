"""The tables of Gymnasium's own environments."""

import gymnasium
import numpy as np
import pytest
from scipy.stats import chisquare

from framework import Random
from framework.core.errors import ConfigError
from framework.mdp.gymnasium.adapter import Gymnasium


def test_start_and_step_distributions_match_gymnasium():
    reference = gymnasium.make("Taxi-v4", is_rainy=True).unwrapped
    simulator, rng = (
        Gymnasium(id="Taxi-v4", options={"is_rainy": True}).create_simulator(),
        Random.from_key(0),
    )
    starts, possible = (
        np.bincount([simulator.start(rng) for _ in range(6000)], minlength=500),
        reference.initial_state_distrib > 0,
    )
    assert not starts[~possible].any() and chisquare(starts[possible]).pvalue > 1e-4
    probabilities = {successor: probability for probability, successor, _, _ in reference.P[241 + 40][1]}
    steps = [simulator.step(281, 1, rng)[0] for _ in range(3000)]
    assert len(probabilities) == 3 and set(steps) == set(probabilities)
    assert (
        chisquare(
            [steps.count(successor) for successor in probabilities],
            [3000 * p for p in probabilities.values()],
        ).pvalue
        > 1e-4
    )


def test_repeated_successor_probabilities_are_summed():
    corner = Gymnasium().model.get_transition_matrix()[[0]].toarray()[0]
    assert corner[[0, 4]] == pytest.approx([2 / 3, 1 / 3])


def test_holes_are_terminal():
    assert np.flatnonzero(Gymnasium().model.get_terminal_mask()).tolist() == [5, 7, 11, 12, 15]


def test_dynamics_missing_from_table_disable_oracle():
    assert Gymnasium(id="Taxi-v4", options={"fickle_passenger": True}).get_table() is None


@pytest.mark.parametrize(
    ("name", "message"), [("CartPole-v1", "only discrete"), ("Nowhere-v0", "cannot make")]
)
def test_unsupported_ids_are_rejected(name, message):
    with pytest.raises(ConfigError, match=message):
        Gymnasium(id=name)
