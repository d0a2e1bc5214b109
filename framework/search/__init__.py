"""Tree search over the game interface."""
