# @package _global_
# How much random exploration? The best-arm rate converges to 1 - 0.8 epsilon.
#   regretlab launch +exp=bandit_dithering
defaults:
  - override /env: bernoulli
  - override /agents: []

study: bandit
runs: 5000
horizon: 500

env:
  means: [0.1, 0.1, 0.1, 0.1, 0.9]

agents:
  epsilon_0_1: {_target_: epsilon_greedy, epsilon: 0.1, initial: 0}
  epsilon_0_2: {_target_: epsilon_greedy, epsilon: 0.2, initial: 0}
  epsilon_0_3: {_target_: epsilon_greedy, epsilon: 0.3, initial: 0}
  epsilon_0_4: {_target_: epsilon_greedy, epsilon: 0.4, initial: 0}
  epsilon_0_5: {_target_: epsilon_greedy, epsilon: 0.5, initial: 0}
