"""Runs work units on a pool of workers, and stores their outputs."""
