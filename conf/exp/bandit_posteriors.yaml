# @package _global_
# Why does the greedy policy lock onto a suboptimal arm? Its Beta posteriors and those of Thompson sampling.
#   regretlab launch +exp=bandit_posteriors
defaults:
  - override /env: bernoulli
  - override /agents: [greedy_beta, thompson]

study: bandit_posteriors
runs: 2000
horizon: 1000
shown_run: 0

env:
  means: [0.9, 0.8, 0.7]
