# @package _global_
# What does root parallelism gain? K trees of n simulations against one tree of n and one of Kn.
#   regretlab launch +exp=mcts_connect4
defaults:
  - override /env: connect4
  - override /agents: [parallel, single, equal_total]

study: match
runs: 800
oracle: true

agents:
  # The controls search as `parallel` does, so that only the trees and simulations differ.
  single: &same_parts
    selection: ${agents.parallel.selection}
    expansion: ${agents.parallel.expansion}
    rollout: ${agents.parallel.rollout}
    backup: ${agents.parallel.backup}
    choice: ${agents.parallel.choice}
    first_play_urgency: ${agents.parallel.first_play_urgency}
    priors: ${agents.parallel.priors}
    rave: ${agents.parallel.rave}
    history: ${agents.parallel.history}
    evaluation: ${agents.parallel.evaluation}
    prune: ${agents.parallel.prune}
    presearch: ${agents.parallel.presearch}
    transpositions: ${agents.parallel.transpositions}
    weighting: ${agents.parallel.weighting}
    reuse: ${agents.parallel.reuse}
  equal_total: *same_parts
