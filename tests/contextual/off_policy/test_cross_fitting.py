"""The reward model of off-policy evaluation, against known means and closed-form posteriors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.contextual.agents.linear_greedy import LinearGreedy
from framework.contextual.environments.contextual_bandit import ContextualProblem
from framework.contextual.environments.feature_encoding import EncodedFeatures, make_read_only
from framework.contextual.models.additive import AdditiveModel
from framework.contextual.off_policy.cross_fitting import evaluate_fold, select_reward_model, split_rows
from framework.contextual.off_policy.logged_data import LoggedDataset
from framework.core.errors import ConfigError

ROW_COUNT, ARM_COUNT, FEATURE_COUNT = 6000, 6, 8
PROBLEM = ContextualProblem(ARM_COUNT, FEATURE_COUNT, False, 0, ROW_COUNT)
RNG = np.random.default_rng(0)
CONTEXTS, ARMS = RNG.normal(size=(ROW_COUNT, FEATURE_COUNT)), RNG.integers(ARM_COUNT, size=ROW_COUNT)
INTERACTION = (CONTEXTS * RNG.normal(size=(ARM_COUNT, FEATURE_COUNT))[ARMS]).sum(axis=1)
NOISE, UNIFORMS = RNG.normal(size=ROW_COUNT), RNG.random(ROW_COUNT)


def fit_fold(rewards, model=None):
    """Return the model (selected if None), the evaluation rows of fold 0, and its predictions for them."""
    dataset = LoggedDataset(
        encoded_features=EncodedFeatures.from_arrays(CONTEXTS, True),
        arms=make_read_only(ARMS, int),
        rewards=make_read_only(rewards),
    )
    if model is None:
        fields = select_reward_model(dataset, PROBLEM, 5, 0, 0)
        model = AdditiveModel(**{name: values.item() for name, values in fields.items()})
    outputs = evaluate_fold(LinearGreedy(), model, dataset, PROBLEM, 5, 0, 0, 1, None)
    return model, outputs["rows"], outputs["logged_prediction"]


@pytest.mark.parametrize("term", ["action_variance", "context_variance", "interaction_variance"])
def test_single_term_equals_ridge_regression(term):
    rewards, one_hot = INTERACTION + NOISE, np.eye(ARM_COUNT)[ARMS]
    design = {
        "action_variance": one_hot,
        "context_variance": CONTEXTS,
        "interaction_variance": (one_hot[:, :, None] * CONTEXTS[:, None]).reshape(ROW_COUNT, -1),
    }[term]
    model = AdditiveModel(mean_reward=0.3, min_reward=-99, max_reward=99, **{term: 0.01})
    _, rows, predictions = fit_fold(rewards, model)
    training = split_rows(ROW_COUNT, 5, 0, 0).model
    gram = design[training].T @ design[training] + 100 * np.eye(design.shape[1])
    weights = np.linalg.solve(gram, design[training].T @ (rewards[training] - 0.3))
    np.testing.assert_allclose(predictions, 0.3 + design[rows] @ weights, atol=1e-9)


@pytest.mark.parametrize(
    ("means", "max_error"),
    [(np.zeros(ROW_COUNT), 0.05), (0.5 * ARMS, 0.1), (CONTEXTS[:, 0], 0.1), (INTERACTION, 0.2)],
    ids=["constant", "action", "context", "interaction"],
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 5)])
def test_selected_model_is_nearly_as_accurate_as_the_true_form(means, max_error, scale, offset):
    """Least squares with p parameters on the 2,400 rows errs by sqrt(p / 2400): 0.02, 0.05, 0.06 and 0.14."""
    _, rows, predictions = fit_fold(offset + scale * (means + NOISE))
    assert np.sqrt(np.mean(((predictions - offset) / scale - means[rows]) ** 2)) < max_error


def test_logit_link_is_selected_for_logistic_clicks():
    rates = 1 / (1 + np.exp(-INTERACTION))
    model, rows, predictions = fit_fold(rates > UNIFORMS)
    assert model.is_logistic and np.abs(predictions - rates[rows]).mean() < 0.05


def test_prediction_ignores_the_rewards_of_the_agents_rows_and_its_own():
    rewards, model_rows = INTERACTION + NOISE, split_rows(ROW_COUNT, 5, 0, 0).model
    changed = -rewards
    changed[model_rows] = rewards[model_rows]
    assert fit_fold(rewards)[2].tolist() == fit_fold(changed)[2].tolist()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 5), st.integers(11, 300), st.integers(0, 2**32))
def test_splits_partition_the_log_and_no_two_agents_are_fitted_on_each_other(half, row_count, seed):
    splits = [split_rows(row_count, 2 * half + 1, seed, fold) for fold in range(2 * half + 1)]
    assert sorted(np.concatenate([split.evaluation for split in splits])) == list(range(row_count))
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(row_count))
        for second in splits:
            overlaps = (
                np.isin(split.evaluation, second.agent).any(),
                np.isin(second.evaluation, split.agent).any(),
            )
            assert sum(overlaps) == (split is not second)


def test_agent_cannot_use_the_auto_model(run):
    with pytest.raises(ConfigError, match="only off_policy's reward_model"):
        run("contextual_linear", "agents=[linear_greedy]", "agents.linear_greedy.model=auto")
