# @package _global_
# Where do linear models fail? Smooth functions of the context; env=wheel selects the wheel bandit.
#   regretlab launch +exp=contextual_nonlinear
defaults:
  - override /env: smooth
  - override /agents: [linucb, gp_ucb, gp_thompson, neural_linear, inverse_gap]

study: contextual
runs: 40
horizon: 1500

agents:
  gp_ucb:
    model: {lengthscale: 0.5, noise: 0.3}
  gp_thompson:
    model: {lengthscale: 0.5, noise: 0.3}
