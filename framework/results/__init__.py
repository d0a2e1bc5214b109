"""`Result`, its directory and its files, and comparisons of several results."""
