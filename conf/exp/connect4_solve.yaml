# @package _global_
# The exact score and an optimal move of each position, from a file or sampled from the seed.
#   regretlab launch +exp=connect4_solve positions=positions.txt
defaults:
  - override /env: connect4
  - override /agents: [solver]

study: solving
