"""The rules of games, and nothing about how to play them."""
