# @package agents.equal_total
# One tree of Kn simulations: the same total work as `parallel`.
_target_: mcts
simulations: ${product:${oc.select:agents.parallel.trees,8},${oc.select:agents.parallel.simulations,200}}
seconds: ${product:${oc.select:agents.parallel.trees,8},${oc.select:agents.parallel.seconds,null}}
reuse: false
