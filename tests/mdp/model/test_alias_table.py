"""Sampling of outcomes by the alias method."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.small_mdps import RowsMDP

from framework.core.numerics.bits import to_signed64
from framework.mdp.model.alias_table import AliasTable


@given(
    st.lists(st.lists(st.integers(1, 1000), min_size=1, max_size=12), min_size=1, max_size=3), st.booleans()
)
def test_alias_table_samples_outcomes_in_proportion(weights, rewards_vary):
    rows = [
        (0, action, 1 + index, weight / sum(action_weights), 100 * action + index * rewards_vary)
        for action, action_weights in enumerate(weights)
        for index, weight in enumerate(action_weights)
    ]
    table, draws = AliasTable.from_model(RowsMDP(rows=rows).model), 1024
    for action, action_weights in enumerate(weights):
        drawn = [
            table.sample_outcome(action, to_signed64((2 * step + 1) * 2**63 // draws))
            for step in range(draws)
        ]
        assert all(reward == 100 * action + (successor - 1) * rewards_vary for successor, reward in drawn)
        counts = np.bincount([successor - 1 for successor, _ in drawn], minlength=len(action_weights))
        assert np.abs(counts - draws * np.array(action_weights) / sum(action_weights)).max() <= len(
            action_weights
        )
