# @package _global_
# How many simulator calls does each planner need for a decision regret under 0.1, as the lake grows?
#   regretlab launch +exp=mdp_sailing
defaults:
  - override /env: sailing
  - override /agents: [flat_monte_carlo, sparse_sampling, look_ahead, uct]

study: mdp_planning
discount: 1
runs: 400
threshold: 0.1
max_calls: 50000
smaller_sizes: [3, 5, 10]

env:
  size: 20

# Each budget is the first of a doubling series. All planners use the same leaf evaluator.
# The width of look_ahead and the c of uct are each the best of three tried on these lakes.
agents:
  flat_monte_carlo:
    simulations: 16
    rollout: noisy_oracle
  sparse_sampling:
    width: 1
    depth: 3
    rollout: noisy_oracle
  look_ahead:
    samples: 16
    width: 8
    rollout: noisy_oracle
  uct:
    simulations: 16
    selection: {_target_: ucb1, c: 0.4}
    rollout: noisy_oracle
