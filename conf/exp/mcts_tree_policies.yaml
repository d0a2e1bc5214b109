# @package _global_
# Which bandit rule makes the best tree policy? Plain UCT with each, at equal simulations.
#   regretlab launch +exp=mcts_tree_policies
defaults:
  - override /env: connect4

study: match
runs: 300
oracle: true

agents:
  ucb1: {_target_: uct, selection: ucb1, simulations: 2000}
  ucb_tuned: {_target_: uct, selection: ucb_tuned, simulations: "${agents.ucb1.simulations}"}
  kl_ucb: {_target_: uct, selection: kl_ucb, simulations: "${agents.ucb1.simulations}"}
  thompson: {_target_: uct, selection: thompson, simulations: "${agents.ucb1.simulations}"}
