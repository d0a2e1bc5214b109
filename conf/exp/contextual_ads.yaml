# @package _global_
# What is pre-training worth? Clicks on products, from a cold start and after 2,000 random impressions.
#   regretlab launch +exp=contextual_ads
defaults:
  - override /env: ads
  - override /agents: [logistic_thompson, logistic_ucb, thompson]

study: contextual
runs: 300
horizon: 2000

agents:
  pretrained:
    _target_: logistic_thompson
    pretrain: 2000
