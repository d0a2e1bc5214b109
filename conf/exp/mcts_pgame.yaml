# @package _global_
# On random game trees, how fast does the failure rate fall with the leaves evaluated?
#   regretlab launch +exp=mcts_pgame env.branching=8 env.depth=8
defaults:
  - override /env: pgame
  - override /agents: [uct, flat_monte_carlo, alphabeta]

study: accuracy
runs: 1000
budget_shares: [0.0009765625, 0.00390625, 0.015625, 0.0625, 0.25]

agents:
  uct:
    simulations: 16384
  flat_monte_carlo:
    simulations: 16384
  alphabeta:
    nodes: 65536
    deepening: false  # a P-game has no evaluation function, which iterative deepening needs
