# No Ray: everything runs in this process, for debuggers and notebooks.
mode: inline
