"""Error bounds for each state, where one bound in double precision is too loose."""
