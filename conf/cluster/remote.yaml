# An existing Ray cluster; see docs/cluster.md.
mode: remote
address: null  # HOST:PORT; by default RAY_ADDRESS, or the cluster on this machine
workers: null  # every CPU of the cluster, as nodes join and leave
