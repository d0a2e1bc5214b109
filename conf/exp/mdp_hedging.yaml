# @package _global_
# What is an option's price, and how much risk remains under optimal, delta and planned hedges?
#   regretlab launch +exp=mdp_hedging
defaults:
  - override /env: hedging
  - override /agents: []

study: mdp_hedging
runs: 1000
# A holding affects its own day and, with costs, the next day's fee: auto simulates 1 day, or 2 with costs.
lookahead: auto
# A deeper tree averages its exploration of bad holdings into the values of the first day's actions.
search_depth: 1

agents:
  optimal:
    _target_: fastest
  delta_hedge:
    _target_: delta_hedge
  # Good holdings differ by a thousandth of the range of rewards, hence the small exploration constant.
  planned: &planner
    _target_: uct
    simulations: 4000
    selection: {_target_: ucb1, c: 0.03}
    rollout: {_target_: follow_rule, rule: delta_hedge}
  continuous:
    <<: *planner
    expansion: widening
