# @package _global_
# How many mistakes in one pass over the digits, with bandit feedback (correct or not)?
#   regretlab launch +exp=contextual_digits
defaults:
  - override /env: digits
  - override /agents: [linucb, linear_thompson, linear_epsilon, uniform]

study: contextual
runs: 200

agents:
  linear_thompson:
    scale: 0.25
