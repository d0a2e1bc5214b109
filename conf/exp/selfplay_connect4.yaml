# @package _global_
# Learn Connect4 from self-play, in under ten minutes on two cores. Needs the `learning` extra.
#   regretlab launch +exp=selfplay_connect4 output=out/net
defaults:
  - override /env: connect4
  - override /agents: [guided, uct]

study: selfplay
iterations: 32
games: 8192
simulations: 40
opening_moves: 26
held_out: 1000
trainer:
  width: 192
  layers: 3
  steps: 800
  batch: 512
  window: 6

agents:
  uct:
    simulations: 2000
