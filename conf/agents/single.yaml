# @package agents.single
# One tree of n simulations: the same time per move as `parallel` has on K cores.
_target_: mcts
simulations: ${oc.select:agents.parallel.simulations,200}
seconds: ${oc.select:agents.parallel.seconds,null}
reuse: false
