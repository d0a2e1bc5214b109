# @package _global_
# What does each option contribute at equal time? The agent plays itself with and without the option.
#   regretlab launch +exp=mcts_ablation
defaults:
  - override /env: connect4
  - override /agents: [mcts]

study: ablation
runs: 200

agents:
  mcts:
    seconds: 0.002
