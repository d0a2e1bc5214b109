# @package _global_
# Does discarding old rewards help? Regret to each round's best arm while the means drift.
#   regretlab launch +exp=bandit_drift
defaults:
  - override /env: drifting
  - override /agents: [ucb, thompson, sliding_window_ucb, discounted_ucb]

study: bandit
runs: 500
horizon: 10000

env:
  arms: 3
