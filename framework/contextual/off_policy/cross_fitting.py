"""The work units of off-policy evaluation: select a fold's reward model, and evaluate an agent on a fold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from framework.bandits.reward_kinds import classify_rewards, is_reward_subset
from framework.contextual.agents.linear_greedy import LinearGreedy
from framework.contextual.agents.policy import ContextualPolicy
from framework.contextual.environments.contextual_bandit import ContextualProblem
from framework.contextual.kernel_drivers import AgentDriver, allocate_batch
from framework.contextual.loop import compute_action_probabilities, predict_rewards
from framework.contextual.models.additive import TERM_VARIANCES, AdditiveModel
from framework.contextual.models.reward_model import RewardModel
from framework.contextual.off_policy.logged_data import LoggedDataset, draw_uniforms
from framework.core.errors import ComponentError
from framework.core.numerics.random import StreamKind, derive_key
from framework.core.work_unit import Arrays

type Variances = tuple[float, ...]
"""The prior variance of each term, in the order of `TERM_VARIANCES`."""

PRIOR_VARIANCES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_MAX_ERROR_RATIO = 1.01
"""The search over a term's prior variance stops once the error is this multiple of the lowest so far."""
_TERM_PENALTY = 2.0
"""A term is kept if it lowers the squared error by this many noise variances, as in Akaike's criterion."""
_MIN_LOGISTIC_NOISE = 1e-12


class FoldRows(NamedTuple):
    """Three disjoint sets of row indices."""

    evaluation: np.ndarray
    agent: np.ndarray
    model: np.ndarray


def split_rows(row_count: int, fold_count: int, seed: int, fold: int) -> FoldRows:
    """In cyclic order, the agent is fitted on the next half of the other folds and the model on the rest.

    No two folds' agents are fitted on each other's rows, which would correlate the folds' errors. A model
    fitted on the agent's rows would overestimate exactly the actions that the agent selects.
    """
    order = np.argsort(draw_uniforms(row_count, seed, StreamKind.INSTANCE), kind="stable")
    distance = (np.arange(row_count) - fold) % fold_count
    is_model_row = distance > fold_count // 2
    return FoldRows(order[distance == 0], order[(distance > 0) & ~is_model_row], order[is_model_row])


def select_reward_model(
    dataset: LoggedDataset, problem: ContextualProblem, fold_count: int, seed: int, fold: int
) -> Arrays:
    """Return the fields of the `AdditiveModel` with the lowest progressive-validation error on the model's rows."""
    rows = split_rows(len(dataset.arms), fold_count, seed, fold)
    rewards = dataset.rewards[rows.model]
    mean, low, high = float(rewards.mean()), float(rewards.min()), float(rewards.max())
    constant_model = AdditiveModel(mean_reward=mean, min_reward=low, max_reward=high)
    batch = allocate_batch(problem, constant_model.estimate_seconds(problem))
    scaler = dataset.fit_scaler(rows.agent, batch)

    @cache
    def compute_error(is_logistic: bool, variances: Variances) -> float:
        agent_driver = AgentDriver(LinearGreedy(model=create_model(is_logistic, variances)), problem, batch)
        agent_driver.start_run(0, f"on fold {fold}")
        dataset.pretrain_agent(agent_driver, rows.model, scaler)
        return float(agent_driver.memory.model.squared_error[0])

    def create_model(is_logistic: bool, variances: Variances) -> AdditiveModel:
        fields: dict[str, Any] = dict(zip(TERM_VARIANCES, variances, strict=True))
        return replace(constant_model, is_logistic=is_logistic, **fields)

    has_logit = (
        is_reward_subset(classify_rewards(dataset.rewards), "unit")
        and mean * (1 - mean) > _MIN_LOGISTIC_NOISE
    )
    candidates = [
        (is_logistic, _search_variances(partial(compute_error, is_logistic), len(rewards)))
        for is_logistic in ((False, True) if has_logit else (False,))
    ]
    selected = create_model(*min(candidates, key=lambda candidate: compute_error(*candidate)))
    return {name: np.array([value]) for name, value in selected.get_field_values().items()}


def _search_variances(compute_error: Callable[[Variances], float], row_count: int) -> Variances:
    """Coordinate descent from the constant model. A second sweep drops terms that later ones made redundant."""
    variances = (0.0,) * len(TERM_VARIANCES)
    for term in [*range(len(variances))] * 2:
        omitted, *candidates = (
            (*variances[:term], variance, *variances[term + 1 :]) for variance in (0.0, *PRIOR_VARIANCES)
        )
        best = omitted
        for candidate in candidates:
            if compute_error(candidate) < compute_error(best):
                best = candidate
            elif compute_error(candidate) >= _MAX_ERROR_RATIO * compute_error(best):
                break
        is_kept = compute_error(best) < compute_error(omitted) * (1 - _TERM_PENALTY / row_count)
        variances = best if is_kept else omitted
    return variances


def evaluate_fold(
    agent: ContextualPolicy,
    model: RewardModel,
    dataset: LoggedDataset,
    problem: ContextualProblem,
    fold_count: int,
    seed: int,
    fold: int,
    draw_count: int,
    labels: np.ndarray | None,
) -> Arrays:
    """Return, by evaluation row, the frozen agent's probability of the logged action and the model's predictions.

    `logged_prediction` is the predicted reward of the logged action, and `policy_prediction` its expectation
    under the agent's policy. With `labels`, `true_value` is the agent's probability of the correct arm.
    `draw_count` choices are sampled per row from an agent without closed-form probabilities.
    """
    rows = split_rows(len(dataset.arms), fold_count, seed, fold)
    batch = allocate_batch(
        problem, draw_count * agent.estimate_seconds(problem) + model.estimate_seconds(problem)
    )
    scaler, shape = dataset.fit_scaler(rows.agent, batch), (len(batch.arms), problem.arms)
    policy_driver = AgentDriver(agent, problem, batch)
    model_driver = AgentDriver(LinearGreedy(model=model), problem, batch)
    for agent_driver, training_rows in ((policy_driver, rows.agent), (model_driver, rows.model)):
        agent_driver.start_run(derive_key(seed, fold), f"on fold {fold}")
        dataset.pretrain_agent(agent_driver, training_rows, scaler)
    probabilities, predictions = np.zeros(shape), np.zeros(shape)
    names = ["probability", "logged_prediction", "policy_prediction"] + ["true_value"] * (labels is not None)
    outputs = {name: np.zeros(len(rows.evaluation)) for name in names}
    for row_slice in dataset.iterate_batches(rows.evaluation, scaler, batch):
        batch_rows, count = rows.evaluation[row_slice], row_slice.stop - row_slice.start
        with policy_driver.freeze_agent(count):
            compute_action_probabilities(
                agent,
                policy_driver.memory,
                policy_driver.state,
                batch,
                len(rows.agent),
                count,
                draw_count,
                probabilities,
            )
            if not ((probabilities >= 0).all() and np.allclose(probabilities[:count].sum(axis=1), 1)):
                raise ComponentError("its arm probabilities are negative, or do not sum to 1")
        with model_driver.freeze_agent(count):
            predict_rewards(model, model_driver.memory, model_driver.state, batch, count, predictions)
            if not np.isfinite(predictions).all():
                raise ComponentError("its model returned a mean that is NaN or infinite")
        logged = np.arange(count), dataset.arms[batch_rows]
        outputs["probability"][row_slice] = probabilities[logged]
        outputs["logged_prediction"][row_slice] = predictions[logged]
        outputs["policy_prediction"][row_slice] = (probabilities * predictions)[:count].sum(axis=1)
        if labels is not None:
            outputs["true_value"][row_slice] = probabilities[np.arange(count), labels[batch_rows]]
    return outputs | {"rows": rows.evaluation.astype(np.int32)}
