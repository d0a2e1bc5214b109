# @package _global_
# Which asset for tomorrow? A synthetic market, or your own prices or returns with env.path=prices.csv.
#   regretlab launch +exp=contextual_portfolio
defaults:
  - override /env: portfolio
  - override /agents: [linucb, linear_thompson, linear_greedy, ucb1, uniform]

study: contextual
runs: 500
