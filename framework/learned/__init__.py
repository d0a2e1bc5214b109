"""Tree search guided by an evaluator, and the self-play that trains one."""
