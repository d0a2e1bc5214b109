"""Random streams, keyed by their purpose and never by the worker that uses them.

The generator is SplitMix64 (Steele, Lea and Flood, 2014), which applies a mixing function to a counter. The state
of a stream is therefore one integer, and jumping to any position takes constant time.
"""

import math
from enum import IntEnum

import numpy as np

from framework.core.component import Struct
from framework.core.errors import ComponentError
from framework.core.numerics.bits import (
    multiply_high,
    select_branchless,
    shift_right,
    to_scalar64,
    to_signed64,
    wrapping_add,
    wrapping_multiply,
)

_INCREMENT = to_signed64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = to_signed64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = to_signed64(0x94D049BB133111EB)
_SUBSTREAM_STRIDE = to_signed64(0xD1B54A32D192ED03)
_LAYER_COUNT = 1024
_TAIL_START = 4.038849846109505
"""The start of the normal tail for which the ziggurat's layers have equal areas and end at the mode."""


def _compute_layer_widths() -> np.ndarray:
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    widths = [area / height, _TAIL_START]
    while len(widths) < _LAYER_COUNT:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_LAYER_WIDTHS = _compute_layer_widths()
_LAYER_HEIGHTS = np.array([math.exp(-width * width / 2) for width in _LAYER_WIDTHS])


class StreamKind(IntEnum):
    """The element of a key path that separates the streams of one run."""

    ENVIRONMENT = 0
    AGENT = 1
    INSTANCE = 2
    """Sampling of the problem instance, such as a game's opening or the means of the arms."""
    TIES = 3
    RESAMPLING = 4


def mix_bits(value: int) -> int:
    value = wrapping_multiply(value ^ shift_right(value, 30), _FIRST_MULTIPLIER)
    value = wrapping_multiply(value ^ shift_right(value, 27), _SECOND_MULTIPLIER)
    return value ^ shift_right(value, 31)


def derive_key(key: int, index: int) -> int:
    """Return the key of substream `index` of the stream `key`."""
    return mix_bits(
        wrapping_add(mix_bits(wrapping_add(key, _INCREMENT)), wrapping_multiply(index + 1, _INCREMENT))
    )


def derive_stream_key(key: int, *path: int) -> int:
    """Return the key of the nested substream `path` of `key`, such as (seed, run, kind, move, tree)."""
    for index in path:
        key = derive_key(key, int(index))
    return key


def offset_key(key: int, index: int) -> int:
    """Return a substream key more cheaply than `derive_key`, for a few draws. `key` must come from `derive_key`."""
    return wrapping_add(key, wrapping_multiply(index, _SUBSTREAM_STRIDE))


class Random(Struct):
    """The random stream that a component receives as `rng`. It gives the same draws compiled and interpreted.

    The methods are named as in NumPy's `Generator`, and each returns one scalar.
    """

    counter: np.ndarray

    @staticmethod
    def from_key(key: int, *path: int) -> Random:
        """Create the stream whose key is `derive_stream_key(key, *path)`."""
        return Random(np.array([derive_stream_key(key, *path)], np.int64))

    def restart(self, key: int) -> None:
        """Reset this object to the start of the stream `key`."""
        self.counter[0] = key

    def bits(self) -> int:
        """Draw 64 random bits, as a signed integer."""
        counter = wrapping_add(self.counter[0], _INCREMENT)
        self.counter[0] = counter
        return mix_bits(counter)

    def random(self) -> float:
        """Draw a float uniformly from [0, 1)."""
        return shift_right(self.bits(), 11) * 2.0**-53

    def integers(self, n: int) -> int:
        """Draw an integer uniformly from 0 to `n - 1`, for a positive `n`. Each probability is exact to 2**-64."""
        return multiply_high(self.bits(), n)

    def normal(self) -> float:
        """Draw from the standard normal distribution, by the ziggurat method of Marsaglia and Tsang (2000)."""
        while True:
            value, layer, is_accepted = _propose_normal(self.bits())
            if is_accepted:
                return value
            if layer == 0:
                return math.copysign(self._draw_normal_tail(), value)
            low, high = to_scalar64(_LAYER_HEIGHTS[layer]), to_scalar64(_LAYER_HEIGHTS[layer + 1])
            if low + self.random() * (high - low) < math.exp(-0.5 * value * value):
                return value

    def _draw_normal_tail(self) -> float:
        while True:
            excess = self.exponential() / _TAIL_START
            if 2.0 * self.exponential() > excess * excess:
                return _TAIL_START + excess

    def exponential(self) -> float:
        """Draw from the exponential distribution with mean 1."""
        return -math.log(1.0 - self.random())

    def gamma(self, shape: float) -> float:
        """Draw from the gamma distribution with the given `shape` and scale 1.

        Marsaglia and Tsang (2000), A simple method for generating gamma variables.

        Raises:
            RegretlabError: If `shape` is not positive and finite.
        """
        value = self._draw_boosted_gamma(shape)
        return value * math.exp(-self.exponential() / shape) if shape < 1.0 else value

    def _draw_boosted_gamma(self, shape: float) -> float:
        """Draw from Gamma(shape), or from Gamma(shape + 1) if `shape` is below 1."""
        if not 0.0 < shape < math.inf:
            raise ComponentError("the parameters of a gamma or beta draw must be positive and finite")
        d = (shape + 1.0 if shape < 1.0 else shape) - 1.0 / 3.0
        while True:
            normal = self.normal()
            uniform = 1.0 - self.random()
            root, is_accepted = _propose_gamma(d, normal, uniform)
            if is_accepted or (root > 0.0 and _is_gamma_accepted(d, normal, root, uniform)):
                return d * (root * root * root)

    def beta(self, a: float, b: float) -> float:
        """Draw from the beta distribution with shape parameters `a` and `b`, whose mean is a / (a + b).

        Raises:
            RegretlabError: If `a` or `b` is not positive and finite.
        """
        first, second = self._draw_boosted_gamma(a), self._draw_boosted_gamma(b)
        if a < 1.0 or b < 1.0:  # in log space, since both gamma draws can underflow
            log_ratio = self.exponential() / a if a < 1.0 else 0.0
            log_ratio -= self.exponential() / b if b < 1.0 else 0.0
            second *= math.exp(min(log_ratio, 700.0))
        return first / (first + second)

    def binomial(self, n: int, p: float) -> int:
        """Draw the number of successes in `n` trials with success probability `p`.

        Each iteration halves the trials by drawing their median. Devroye (1986), Non-uniform random variate
        generation, X.4.

        Raises:
            RegretlabError: If `n` is not a non-negative integer or `p` is outside [0, 1].
        """
        remaining, successes = int(n), 0
        if not (remaining == n and remaining >= 0 and 0.0 <= p <= 1.0):
            raise ComponentError(
                "binomial(n, p) requires a non-negative integer n and a probability p in [0, 1]"
            )
        while remaining > 16:
            rank = (remaining + 1) // 2
            median = self.beta(float(rank), float(remaining + 1 - rank))
            if median < p:
                remaining, successes, p = remaining - rank, successes + rank, (p - median) / (1.0 - median)
            else:
                remaining, p = rank - 1, p / median
        for _ in range(remaining):
            successes += self.random() < p
        return successes


class SingleAttemptRandom(Random):
    """Makes one branchless attempt at each rejection-sampled draw, so that a loop over streams is vectorized.

    While `is_rejected()` is false, its draws equal those of `Random`. After a rejection they lie in the support
    but have the wrong distribution, and the caller must repeat them with a `Random`.
    """

    def restart(self, key: int) -> None:
        self.counter[0], self.counter[1] = key, 0

    def is_rejected(self) -> bool:
        return self.counter[1] != 0

    def normal(self) -> float:
        value, _, is_accepted = _propose_normal(self.bits())
        self.counter[1] |= not is_accepted
        return value

    def gamma(self, shape: float) -> float:
        is_supported = (shape >= 1.0) & (shape < math.inf)
        d = select_branchless(is_supported, shape, 1.0) - 1.0 / 3.0
        normal = self.normal()
        root, is_accepted = _propose_gamma(d, normal, 1.0 - self.random())
        self.counter[1] |= not (is_accepted & is_supported)
        return d * select_branchless(is_accepted, root * root * root, 1.0)

    def beta(self, a: float, b: float) -> float:
        first, second = self.gamma(a), self.gamma(b)
        return first / (first + second)


def _propose_normal(bits: int) -> tuple[float, int, bool]:
    """Return a point in a random ziggurat layer, that layer, and whether the point is in its inner rectangle."""
    layer = bits & (_LAYER_COUNT - 1)
    value = (bits >> 11) * 2.0**-52 * to_scalar64(_LAYER_WIDTHS[layer])
    return value, layer, abs(value) < to_scalar64(_LAYER_WIDTHS[layer + 1])


def _propose_gamma(d: float, normal: float, uniform: float) -> tuple[float, bool]:
    """Return the cube root of proposal / `d`, and whether a squeeze accepts it. `d` is the paper's shape - 1/3.

    With w = root - 1, the acceptance probability is exp(-z), where z is 3 d times the integral of
    s^3 / (1 + s) from 0 to w. That is normal^4 / (108 d) times a mean of 1 / (1 + s), which is convex
    and so at most (root + 4) / (5 root). This bound is tighter than the paper's squeeze.
    """
    root = 1.0 + normal / math.sqrt(9.0 * d)
    square = normal * normal
    return root, square * square * abs(root + 4.0) < 540.0 * d * root * (1.0 - uniform)


def _is_gamma_accepted(d: float, normal: float, root: float, uniform: float) -> bool:
    """Apply the exact acceptance test.

    By Jensen's inequality the mean in `_propose_gamma` is at least 5 / (4 root + 1), which decides most
    rejections without a logarithm.
    """
    square, cube = normal * normal, root * root * root
    lower_bound = square * square / (21.6 * d * (4.0 * root + 1.0))
    if uniform * (1.0 + lower_bound * (1.0 + 0.5 * lower_bound)) > 1.0:
        return False
    return math.log(uniform) < 0.5 * square + d * (1.0 - cube + math.log(cube))
