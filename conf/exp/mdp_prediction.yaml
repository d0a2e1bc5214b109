# @package _global_
# Monte Carlo against TD(0): how fast does each converge to a policy's exact values?
#   regretlab launch +exp=mdp_prediction
defaults:
  - override /env: random_walk
  - override /agents: [monte_carlo_prediction, td_prediction]

study: mdp_prediction
discount: 1
runs: 200
horizon: 2000

# The two above use decaying step sizes. These share a constant one, as in Sutton and Barto's example 6.2.
agents:
  monte_carlo_constant: {_target_: monte_carlo_prediction, step_size: 0.05, decay: 0, initial_value: 0.5}
  td_constant: {_target_: td_prediction, step_size: 0.05, decay: 0, initial_value: 0.5}
