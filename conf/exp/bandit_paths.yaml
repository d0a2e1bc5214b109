# @package _global_
# Which of 184,756 paths is shortest, when only the total cost of a path is observed?
#   regretlab launch +exp=bandit_paths
defaults:
  - override /env: binomial_bridge
  - override /agents: [path_greedy, path_dithering, path_thompson]

study: bandit
runs: 100
horizon: 1000
