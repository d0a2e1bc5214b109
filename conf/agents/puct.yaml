# @package agents.puct
# PUCT: exploration by the game's priors alone, with a value of 1/2 for an untried move.
_target_: mcts
selection: {_target_: puct}
priors: 1.5
first_play_urgency: 0.5
