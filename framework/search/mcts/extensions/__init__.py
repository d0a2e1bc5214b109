"""Optional extensions of MCTS, which are compiled in only when enabled."""
