"""The compiled forward pass against NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from framework.learned import cpu_inference
from framework.learned.cpu_inference import CompiledLayers
from framework.learned.network import Network, forward, get_layers


def sample_weights_and_inputs(rows, features, width, depth, outputs, density=0.3):
    rng, sizes = np.random.default_rng(0), [features, *[width] * depth, outputs]
    weights = {}
    for index in range(depth + 1):
        shape = sizes[index : index + 2]
        weights[f"{index}.matrix"] = rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        weights[f"{index}.bias"] = rng.normal(size=shape[1]).astype(np.float32)
    inputs = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)
    return weights, inputs.astype(np.float32)


@given(*[st.integers(1, maximum) for maximum in (20, 70, 70, 4, 40)], st.sampled_from([0, 0.05, 1]))
def test_compiled_layers_match_double_precision_and_are_batch_independent(
    rows, features, width, depth, outputs, density
):
    weights, inputs = sample_weights_and_inputs(rows, features, width, depth, outputs, density)
    network = CompiledLayers(get_layers(weights))
    exact = forward(weights, inputs.astype(float), lambda values: np.maximum(values, 0))
    np.testing.assert_allclose(network(inputs), exact, atol=2e-5)
    assert network(inputs).tolist() == [network(row[None])[0].tolist() for row in inputs]


def test_interpreted_layers_match_compiled(monkeypatch):
    weights, inputs = sample_weights_and_inputs(7, 9, 35, 2, 3)
    compiled = CompiledLayers(get_layers(weights))(inputs)
    monkeypatch.setattr(cpu_inference, "_bind_forward", lambda: cpu_inference._forward.__wrapped__)
    np.testing.assert_allclose(CompiledLayers(get_layers(weights))(inputs), compiled, atol=1e-6)


def test_nan_propagates_and_wrong_shape_is_rejected():
    weights, inputs = sample_weights_and_inputs(3, 9, 8, 2, 3)
    network, inputs[1, 4] = CompiledLayers(get_layers(weights)), np.nan
    assert np.isnan(network(inputs)).all(axis=1).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="takes 9 features, not 8"):
        network(inputs[:, :8])


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="compiles for an older x86 processor")
def test_avx2_gives_same_results():
    weights, inputs = sample_weights_and_inputs(7, 30, 70, 3, 8)
    np.savez("arrays", inputs=inputs, **weights)
    script = (
        "import numpy as np; from framework.learned.network import CompiledLayers, get_layers\n"
        "weights = dict(np.load('arrays.npz')); inputs = weights.pop('inputs')\n"
        "np.save('outputs', CompiledLayers(get_layers(weights))(inputs))"
    )
    avx2_environment = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | avx2_environment, check=True)
    assert np.load("outputs.npy").tolist() == CompiledLayers(get_layers(weights))(inputs).tolist()


def test_priors_are_softmax_and_value_is_sigmoid_for_extreme_logits():
    logits = np.array(
        [[0, 1, -2, 0.5], [900, -900, 899, -2000], [1, 2, 3, 2000], [0, np.nan, 0, 0]], np.float32
    )
    weights = {"0.matrix": np.eye(4, dtype=np.float32), "0.bias": np.zeros(4, np.float32)}
    priors, values = Network(weights=weights, game="")(logits)
    np.testing.assert_allclose(
        priors[:3] / priors[:3].sum(1, keepdims=True), softmax(logits[:3, :3], 1), atol=1e-6
    )
    np.testing.assert_allclose(values, [*expit(logits[:3, 3]), np.nan], atol=1e-6)
