# @package _global_
# Why plan? A contextual bandit takes the myopic action; a planner never does, and Q-learning learns not to.
#   regretlab launch +exp=mdp_sacrifice
defaults:
  - override /env: bar_or_lecture
  - override /agents: [bandit_per_state, q_learning, uct]

study: mdp_learning
discount: 1
runs: 20
horizon: 1000

agents:
  uct:
    simulations: 200
