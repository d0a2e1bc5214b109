# @package _global_
# Sutton and Barto's ten-armed testbed: Gaussian arms with means drawn for each run.
#   regretlab launch +exp=bandit_testbed
defaults:
  - override /env: gaussian
  - override /agents: [greedy, epsilon_greedy, ucb1, thompson_normal]

study: bandit
runs: 2000
horizon: 1000

agents:
  greedy: {initial: 0}
  epsilon_greedy: {initial: 0}
  ucb1: {c: 2}
