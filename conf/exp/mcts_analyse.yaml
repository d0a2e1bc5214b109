# @package _global_
# How does a search evaluate one position? Its trees are distributed over the workers.
#   regretlab launch +exp=mcts_analyse position=4453
defaults:
  - override /env: connect4
  - override /agents: [mcts]

study: analysis

agents:
  mcts:
    trees: 4
    simulations: 100000
