"""A small policy and value network, and its checkpoint file."""

import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy

from framework.core.code_digest import digest_values
from framework.core.component import Component, get_display_name
from framework.core.errors import ConfigError
from framework.core.jit.kernel import Kernel
from framework.core.numerics.bits import assume_non_negative, to_scalar64
from framework.core.numerics.vector_math import exp
from framework.core.system.redaction import redact_secrets
from framework.games.game import Game
from framework.learned.cpu_inference import CompiledLayers, Layer

FORMAT = "regretlab network 1"
FINAL_CHECKPOINT = "final.safetensors"


def get_layers(weights: Mapping[str, np.ndarray]) -> list[Layer]:
    """Return the layers: dense with ReLU, residual after the first, and finally a linear one for the logits."""
    last = len(weights) // 2 - 1
    return [
        Layer(weights[f"{index}.matrix"], weights[f"{index}.bias"], index < last, 0 < index < last)
        for index in range(last + 1)
    ]


def forward(
    weights: Mapping[str, np.ndarray], values: np.ndarray, relu: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return rows of action logits followed by the value logit. Training calls it with JAX arrays."""
    for layer in get_layers(weights):
        sums = values @ layer.matrix + layer.bias
        activations = relu(sums) if layer.has_relu else sums
        values = values + activations if layer.is_residual else activations
    return values


class Network(Component):
    """An evaluator for `guided`. Inference does not need JAX."""

    weights: dict[str, np.ndarray]
    game: str
    """The `get_game_identity` of the game that it was trained on."""

    @staticmethod
    def create_untrained(game: Game, width: int, layers: int, key: int) -> Network:
        """Return a network that gives every move the same prior and every position a value of 1/2."""
        rng = np.random.default_rng(key % 2**64)
        sizes = [math.prod(game.observation_shape), *[width] * layers]
        weights = {}
        for layer, (inputs, outputs) in enumerate(zip(sizes, [*sizes[1:], game.actions + 1], strict=True)):
            scale = 0 if layer == layers else math.sqrt((1 / layers if layer else 2) / inputs)
            weights[f"{layer}.matrix"] = scale * rng.standard_normal((inputs, outputs), np.float32)
            weights[f"{layer}.bias"] = np.zeros(outputs, np.float32)
        return Network(weights=weights, game=get_game_identity(game))

    @cached_property
    def layers(self) -> CompiledLayers:
        return CompiledLayers(get_layers(self.weights))

    def __call__(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.layers(observations.reshape(len(observations), -1))
        priors, values = np.empty(outputs.size - len(outputs), np.float32), np.empty(len(outputs), np.float32)
        _bind_convert_logits()(outputs, priors, values)
        return priors.reshape(len(values), -1), values

    def check_compatibility(self, game: Game) -> None:
        if not matches_identity(self.game, game):
            raise ConfigError(
                "checkpoint", f"was trained on {self.game}, and this is {get_game_identity(game)}."
            )
        size = math.prod(game.observation_shape)
        try:
            shape = forward(self.weights, np.zeros((1, size), np.float32), abs).shape
            has_expected_shape = shape in ((1, game.actions + 1), (1, game.action_capacity + 1))
        except KeyError, ValueError:
            has_expected_shape = False
        if not has_expected_shape:
            raise ConfigError(
                "checkpoint", f"does not fit the {size} features and {game.actions} actions of {self.game}."
            )

    def to_bytes(self) -> bytes:
        """Serialize as safetensors, a format whose loading executes no code."""
        metadata = json.dumps({"format": FORMAT, "game": self.game})
        return safetensors.numpy.save(dict(self.weights), {"regretlab": metadata})

    @staticmethod
    def load(path: str) -> Network:
        """Load a checkpoint file, or the final checkpoint in the result directory of a training run."""
        file = Path(path).expanduser()
        if file.is_dir():
            file = file / "checkpoints" / FINAL_CHECKPOINT
        if not file.is_file():
            raise ConfigError(
                "checkpoint", f"there is no {file}. Name a checkpoint, or a finished training's directory."
            )
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                metadata = json.loads((stored.metadata() or {})["regretlab"])
            weights = safetensors.numpy.load_file(file)
        except (safetensors.SafetensorError, KeyError, ValueError, OSError) as error:
            raise ConfigError("checkpoint", f"{file} is not a checkpoint of regretlab ({error}).") from None
        if metadata["format"] != FORMAT:
            raise ConfigError("checkpoint", f"{file} has format {metadata['format']!r}. Upgrade regretlab.")
        return Network(weights=dict(sorted(weights.items())), game=metadata["game"])


@cache
def _bind_convert_logits() -> Callable[..., None]:
    row = np.zeros(1, np.float32)
    return _convert_logits.bind(np.zeros((1, 2), np.float32), row, row)


@Kernel
def _convert_logits(logits: np.ndarray, priors: np.ndarray, values: np.ndarray) -> None:
    """Write priors scaled to a maximum of 1, and the sigmoid of the value, which is NaN if a logit is not finite."""
    actions = logits.shape[1] - 1
    for row in range(len(values)):
        value_logit = to_scalar64(logits[row, actions])
        max_logit, nan_or_zero = -math.inf, 0.0 * value_logit
        for action in range(actions):
            max_logit, nan_or_zero = (
                max(max_logit, to_scalar64(logits[row, action])),
                nan_or_zero * logits[row, action],
            )
        for action in range(actions):
            priors[assume_non_negative(row * actions + action)] = logits[row, action] - max_logit
        values[row] = 1.0 / (1.0 + exp(min(-value_logit, 700.0))) + nan_or_zero
    for index in range(len(priors)):
        priors[index] = exp(to_scalar64(priors[index]))


def get_game_identity(game: Game) -> str:
    """Return the game's name and parameters, as a checkpoint stores them."""
    plain_types = bool | int | float | str | dict | tuple | None
    fields = {
        name: value if isinstance(value, plain_types) else digest_values(value).digest[:12]
        for name, value in game.get_field_values().items()
    }
    return redact_secrets(
        f"{get_display_name(game)}({', '.join(f'{name}={value}' for name, value in fields.items())})"
    )


def matches_identity(stored: str, game: Game) -> bool:
    """Return whether `stored` identifies `game`. Parameters that are code have no stable digest, and are ignored."""
    pattern = re.escape(get_game_identity(game))
    for value in game.get_field_values().values():
        if (content := digest_values(value)).has_user_code or callable(value):
            pattern = pattern.replace(content.digest[:12], "[0-9a-f]{12}")
    return re.fullmatch(pattern, stored) is not None
