# @package _global_
# A round robin of any agents in any game, with Elo ratings.
#   regretlab launch +exp=tournament env=othello agents=[mcts,alphabeta,random]
defaults:
  - override /env: connect4
  - override /agents: [mcts, uct, alphabeta, flat_monte_carlo, random]

study: match
runs: 100

agents:
  mcts:
    simulations: 1000
  uct:
    simulations: 1000
  alphabeta:
    nodes: 10000
