# @package _global_
# Does the context matter? One bandit for each of three contexts, against one for all.
#   regretlab launch +exp=contextual_tabular
defaults:
  - override /env: contextual_tabular
  - override /agents: [tabular, ucb1, thompson]

study: contextual
runs: 2000
horizon: 1000

agents:
  tabular_thompson:
    _target_: tabular
    policy: thompson
