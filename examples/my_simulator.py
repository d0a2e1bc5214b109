"""A user-defined MDP simulator and heuristic policy. From this directory:

regretlab launch +exp=mdp_learn env=custom env._target_=my_simulator.Shop discount=0.95 \
    agents=[q_learning,look_ahead] +agents.mine._target_=my_simulator.TopUp runs=5 horizon=2000
"""

from framework import Random, RuleOfThumb, Simulator, compiled


@compiled  # optional: without it the same code runs as plain Python
class Shop(Simulator):
    """Inventory control with capacity 10. The state is the stock, and the action is the order quantity."""

    price: float = 3.0
    delivery: float = 2.0

    actions = 11
    states = 11
    reward_range = (-30.0, 30.0)

    def start(self, rng: Random) -> int:
        return 0

    def is_legal(self, state: int, action: int) -> bool:
        return state + action <= 10

    def step(self, state: int, action: int, rng: Random) -> tuple[int, float, bool]:
        sold = min(state + action, rng.integers(7))
        left = state + action - sold
        cost = action + (self.delivery if action > 0 else 0.0) + 0.2 * left
        return left, self.price * sold - cost, False


@compiled
class TopUp(RuleOfThumb):
    """Order up to `level` whenever the stock is below `low`."""

    low: int = 3
    level: int = 8

    def choose(self, env: Shop, state: int) -> int:
        return self.level - state if state < self.low else 0
