"""Network training: AdamW on samples from recent self-play games, in JAX."""

import importlib.util
import os
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from framework.core.component import Component, Count, NonNegative, Positive
from framework.core.errors import ConfigError, RegretlabError
from framework.core.work_unit import Arrays
from framework.games.game import Game
from framework.learned.network import Network, forward
from framework.learned.selfplay import SelfPlayGames

_STEPS_PER_CALL = 50
_ARRAY_GROUPS = ("average", "weights", "first_moment", "second_moment")
type _PyTree = Any  # nested containers of JAX arrays; JAX is an optional dependency


class TrainingState(Component):
    """The weights, their running average and Adam's moments, as arrays named `GROUP/WEIGHT`."""

    arrays: dict[str, np.ndarray]
    steps: int

    @staticmethod
    def from_network(network: Network) -> TrainingState:
        arrays = {
            f"{group}/{name}": array * np.float32("moment" not in group)
            for group in _ARRAY_GROUPS
            for name, array in network.weights.items()
        }
        return TrainingState(arrays=dict(sorted(arrays.items())), steps=0)

    def get_arrays(self, group: str) -> dict[str, np.ndarray]:
        return {
            name.partition("/")[2]: array for name, array in self.arrays.items() if name.startswith(group)
        }


class Trainer(Component, name="adamw"):
    """Takes `steps` AdamW steps per iteration, on samples from the games of the last `window` iterations.

    The loss is the cross-entropy of the policy plus that of the value. The network that plays is a running
    average of the weights over about half an iteration, which replaces learning rate decay.
    """

    width: Annotated[int, Interval(ge=1, le=8192)] = 128
    layers: Annotated[int, Interval(ge=1, le=64)] = 3
    steps: Count = 200
    batch: Annotated[int, Interval(ge=1, le=65_536)] = 256
    window: Annotated[int, Interval(ge=1, le=32)] = 4
    learning_rate: Positive = 2e-3
    weight_decay: NonNegative = 0.01
    device: Literal["cpu", "gpu"] = "cpu"

    def check_dependencies(self) -> None:
        if not (importlib.util.find_spec("jax") and importlib.util.find_spec("optax")):
            raise ConfigError(
                "",
                "training needs JAX. In the checkout run: pip install '.[learning]'; or: pip install jax optax",
            )
        if self.device == "gpu":
            try:
                _import_jax().devices("gpu")
            except RuntimeError:
                raise ConfigError(
                    "device", "JAX finds no GPU. With an NVIDIA one, run: pip install 'jax[cuda12]'"
                ) from None


def _import_jax() -> ModuleType:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax


@cache
def _compile_training_steps(
    learning_rate: float, weight_decay: float, averaging_rate: float
) -> Callable[[_PyTree, _PyTree], _PyTree]:
    import optax

    jax, adam = _import_jax(), optax.scale_by_adam()

    def compute_losses(
        weights: _PyTree, observations: _PyTree, policies: _PyTree, values: _PyTree
    ) -> _PyTree:
        outputs = forward(weights, observations, lambda values: jax.numpy.maximum(values, 0))
        policy = optax.softmax_cross_entropy(outputs[:, :-1], policies).mean()
        value = optax.sigmoid_binary_cross_entropy(outputs[:, -1], values).mean()
        return policy + value, jax.numpy.stack([policy, value])

    def run_step(carry: _PyTree, sample: _PyTree) -> _PyTree:
        count, average, weights, first_moment, second_moment = carry
        gradient, loss = jax.grad(compute_losses, has_aux=True)(weights, *sample)
        updates, state = adam.update(gradient, optax.ScaleByAdamState(count, first_moment, second_moment))
        weights = jax.tree.map(
            lambda weight, update: weight - learning_rate * (update + weight_decay * weight), weights, updates
        )
        return (
            state.count,
            optax.incremental_update(weights, average, averaging_rate),
            weights,
            state.mu,
            state.nu,
        ), loss

    return jax.jit(lambda carry, samples: jax.lax.scan(run_step, carry, samples))


def train_network(
    trainer: Trainer, progress: TrainingState, game: Game, key: int, *recent: SelfPlayGames
) -> Arrays:
    """Return the arrays of the next `TrainingState`, and `losses`: the mean policy loss and the mean value loss."""
    jax, rng = _import_jax(), np.random.default_rng(key % 2**64)
    starts = np.cumsum([0, *(len(games.values) for games in recent)])
    if not starts[-1]:
        raise ConfigError("held_out", "leaves self-play no position to learn from.")
    run_steps = _compile_training_steps(
        trainer.learning_rate, trainer.weight_decay, min(1.0, 2 / trainer.steps)
    )
    carry: _PyTree = np.int32(progress.steps), *map(progress.get_arrays, _ARRAY_GROUPS)
    losses = []
    with jax.default_device(jax.devices(trainer.device)[0]):
        for start in range(0, trainer.steps, _STEPS_PER_CALL):
            shape = min(_STEPS_PER_CALL, trainer.steps - start), trainer.batch
            sample = _sample_positions(game, recent, starts, rng, shape[0] * shape[1])
            carry, loss = run_steps(carry, tuple(part.reshape(*shape, *part.shape[1:]) for part in sample))
            losses.append(np.asarray(loss))
    if not np.isfinite(losses[-1]).all():
        raise RegretlabError("Training has diverged. Lower trainer.learning_rate.")
    arrays = {
        f"{group}/{name}": np.asarray(array)
        for group, group_arrays in zip(_ARRAY_GROUPS, carry[1:], strict=True)
        for name, array in group_arrays.items()
    }
    return arrays | {"losses": np.concatenate(losses).mean(axis=0, dtype=float)}


def _sample_positions(
    game: Game, recent: tuple[SelfPlayGames, ...], starts: np.ndarray, rng: np.random.Generator, count: int
) -> list[np.ndarray]:
    """Return the observations, policies and values of `count` positions, sampled with replacement."""
    indices, order = np.sort(rng.integers(starts[-1], size=count)), rng.permutation(count)
    parts = []
    for games, start, rows in zip(
        recent, starts, np.split(indices, np.searchsorted(indices, starts[1:-1])), strict=False
    ):
        parts.append(
            (
                games.compute_observations(game, rows - start),
                games.policies[rows - start],
                games.values[rows - start],
            )
        )
    return [np.concatenate(part, dtype=np.float32)[order] for part in zip(*parts, strict=True)]
