# A private Ray cluster on this machine, on loopback only.
mode: local
workers: null  # every available CPU
