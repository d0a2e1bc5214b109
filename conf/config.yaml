# The base config of every experiment. +exp=NAME merges a file of exp/ into it.
defaults:
  - _self_
  - env: null
  - agents: []
  - cluster: local
  - tracking: mlflow

output: null   # the result directory; by default a new one under outputs/
figures: null  # by default on for one launch, and off for the jobs of a sweep
tune: false    # in a sweep: rerun each agent's best setting on new seeds

hydra:
  help:
    template: |
      Usage: regretlab launch +exp=NAME [key=value ...]
             regretlab launch -m +exp=NAME key=a,b,c      (a sweep)

      `regretlab list` describes the options below. --cfg job shows a config without running it,
      and --hydra-help lists the other flags.

      $APP_CONFIG_GROUPS
      == Config ==
      $CONFIG
