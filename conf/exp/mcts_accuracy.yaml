# @package _global_
# How often does a search blunder against perfect play, as its budget and number of trees grow?
#   regretlab launch +exp=mcts_accuracy positions=positions.txt agents=[uct,mcts] agents.mcts.simulations=50000
defaults:
  - override /env: connect4
  - override /agents: [uct, mcts]

study: accuracy
budget_shares: [0.015625, 0.0625, 0.25]
trees: [1, 2, 4, 8, 16]
