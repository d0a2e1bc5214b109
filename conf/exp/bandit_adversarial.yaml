# @package _global_
# Which agents withstand adversarial rewards? In some runs UCB1 never recovers, and Thompson sampling only late.
#   regretlab launch +exp=bandit_adversarial
defaults:
  - override /env: adversarial
  - override /agents: [exp3, tsallis_inf, ucb1, thompson]

study: bandit
runs: 500
horizon: 50000

env:
  gap: 0.1
  period: 10
