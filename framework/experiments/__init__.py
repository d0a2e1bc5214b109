"""Kinds of study: each splits into work units and reduces their outputs to a result."""
