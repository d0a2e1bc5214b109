"""Numeric primitives that give the same results compiled and interpreted."""
