# @package agents.parallel
# Root parallelism: K independent trees of n simulations.
_target_: mcts
trees: 8
simulations: 200
reuse: false
