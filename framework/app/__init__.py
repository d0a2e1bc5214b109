"""The command-line interface and the Python entry points."""
