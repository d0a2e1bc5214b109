# @package _global_
# Off-policy evaluation: each agent's mean reward, from your log at env.path or else a simulated one.
#   regretlab launch +exp=off_policy env.path=log.csv env.action=item env.reward=click env.propensity=p
defaults:
  - override /env: logged
  - override /agents: [linucb, linear_greedy, greedy, uniform]

study: off_policy
