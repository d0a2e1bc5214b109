# @package _global_
# How best to explore a linear model? Regret where each arm's mean is linear in the context.
#   regretlab launch +exp=contextual_linear
defaults:
  - override /env: contextual_linear
  - override /agents: [linucb, linear_thompson, linear_greedy, linear_epsilon]

study: contextual
runs: 500
horizon: 1000
