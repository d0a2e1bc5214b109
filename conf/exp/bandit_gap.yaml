# @package _global_
# Which gap costs most? Regret on arms (1/2, 1/2 - gap), against the minimax scale.
#   regretlab launch +exp=bandit_gap
defaults:
  - override /env: bernoulli
  - override /agents: [explore_then_commit, ucb1, moss, thompson]

study: bandit_gap
runs: 1000
horizon: 1000
