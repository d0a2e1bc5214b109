"""The values of a `proof`: the exact value of a move for the player who makes it, in [0, 1], or `UNPROVED`."""

UNPROVED = -1.0
LOSS = 0.0
WIN = 1.0
