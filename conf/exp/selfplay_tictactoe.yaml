# @package _global_
# Learn tic-tac-toe from self-play, in about a minute. Needs the `learning` extra.
#   regretlab launch +exp=selfplay_tictactoe
defaults:
  - override /env: tictactoe
  - override /agents: [guided, uct]

study: selfplay
iterations: 12
games: 4096
simulations: 24
opening_moves: 6
min_moves: 4
held_out: 200
trainer:
  width: 96
  steps: 600

agents:
  guided:
    simulations: 50
  uct:
    simulations: 50
