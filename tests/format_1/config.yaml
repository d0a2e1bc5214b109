name: bandit_bernoulli
study: bandit
env:
  _target_: bernoulli
  delay: 0
  batch: 1
  means:
  - 0.9
  - 0.8
  - 0.7
  arms: null
  prior_a: 1.0
  prior_b: 1.0
agents:
  ucb1:
    _target_: ucb1
    c: 1.4142135623730951
  thompson:
    _target_: thompson
    prior_a: 1.0
    prior_b: 1.0
seed: 0
runs: 4
horizon: 5
metric: regret
cluster:
  mode: inline
  workers: null
  address: null
tracking:
  mode: none
  uri: null
  experiment: null
figures: false
