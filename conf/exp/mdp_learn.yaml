# @package _global_
# What is the regret of learning an MDP by interaction, and the value of the learned policy?
#   regretlab launch +exp=mdp_learn env=gymnasium env.id=FrozenLake-v1 agents=[q_learning,sarsa,monte_carlo]
defaults:
  - override /env: grid
  - override /agents: [q_learning, sarsa, monte_carlo, posterior_sampling, optimistic_model]

study: mdp_learning
discount: 0.99
runs: 20
horizon: 100000
