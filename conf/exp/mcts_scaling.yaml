# @package _global_
# How do strength and speed grow with trees? Trees by simulations by merge rule, against a fixed opponent.
#   regretlab launch +exp=mcts_scaling
defaults:
  - override /env: connect4
  - override /agents: [mcts]

study: scaling
runs: 200
trees: [1, 2, 4, 8]
simulations: [256, 1024]
merges: [visits, vote, value]

agents:
  mcts:
    reuse: false
  opponent:
    _target_: mcts
    reuse: false
    simulations: 1024
