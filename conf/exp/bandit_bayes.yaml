# @package _global_
# How far from optimal are the standard policies? Two arms with uniform priors.
#   regretlab launch +exp=bandit_bayes
defaults:
  - override /env: bernoulli
  - override /agents: [bayes_optimal, gittins, thompson, ucb]

study: bandit
runs: 50000
horizon: 60

env:
  arms: 2

agents:
  gittins:
    discount: 0.95
