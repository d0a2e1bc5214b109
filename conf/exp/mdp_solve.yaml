# @package _global_
# What are the optimal values and an optimal policy of an MDP? Values have a certified error bound.
#   regretlab launch +exp=mdp_solve env=gymnasium env.id=Taxi-v4 discount=0.99
defaults:
  - override /env: grid
  - override /agents: [fastest]

study: mdp_solving
discount: 0.99
