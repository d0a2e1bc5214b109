# @package _global_
# Your own table as a bandit: predict each row's label, with bandit feedback (correct or not).
#   regretlab launch +exp=contextual_data env.path=customers.csv env.label=bought
defaults:
  - override /env: data
  - override /agents: [linucb, linear_thompson, ucb1, uniform]

study: contextual
runs: 100
