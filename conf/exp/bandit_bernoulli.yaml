# @package _global_
# How fast do the classic policies learn? Regret on three Bernoulli arms.
#   regretlab launch +exp=bandit_bernoulli
defaults:
  - override /env: bernoulli
  - override /agents: [greedy_beta, epsilon_greedy, ucb1, kl_ucb, thompson]

study: bandit
runs: 2000
horizon: 500

env:
  means: [0.9, 0.8, 0.7]
