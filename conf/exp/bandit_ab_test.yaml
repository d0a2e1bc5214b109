# @package _global_
# What does a fixed A/B test cost? Three test sizes against Thompson sampling, with results every 100 visitors.
#   regretlab launch +exp=bandit_ab_test
defaults:
  - override /env: bernoulli
  - override /agents: [thompson]

study: bandit
runs: 1000
horizon: 20000

env:
  means: [0.05, 0.06]
  batch: 100

agents:
  short_test: {_target_: explore_then_commit, share: 0.02}
  medium_test: {_target_: explore_then_commit, share: 0.2}
  long_test: {_target_: explore_then_commit, share: 0.8}
