"""A typical plain-Python UCT on sailing, as the baseline of the compiled search."""

import math
import random
from collections import defaultdict
from functools import cache

State = tuple[int, int, int, int]
"""x, y, wind and tack."""
STEPS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
TURNS = [(0.3, 0.7), *[(0.4, 0.7)] * 3, (0.4, 0.6), *[(0.3, 0.6)] * 3]
"""Cumulative probabilities that the wind turns anticlockwise, and that it stays."""
LOOKAHEAD = 1000


@cache
def get_legal_headings(size: int, x: int, y: int, wind: int) -> list[int]:
    if x == y == size - 1:
        return []
    return [
        heading
        for heading, (east, north) in enumerate(STEPS)
        if 0 <= x + east < size and 0 <= y + north < size and (heading - wind) % 8 != 4
    ]


class PlainSailing:
    def __init__(self, size: int) -> None:
        self.size = size

    def get_actions(self, state: State) -> list[int]:
        return get_legal_headings(self.size, state[0], state[1], state[2])

    def step(self, state: State, heading: int, rng: random.Random) -> tuple[State, float]:
        x, y, wind, tack = state
        angle = (heading - wind) % 8
        new_tack = 0 if angle == 0 else 1 if angle < 4 else 2
        cost = (1 + min(angle, 8 - angle)) * (math.sqrt(2) if heading % 2 else 1) + 3 * (tack * new_tack == 2)
        uniform, (turn_threshold, stay_threshold), (east, north) = rng.random(), TURNS[wind], STEPS[heading]
        turn = -1 if uniform < turn_threshold else 0 if uniform < stay_threshold else 1
        return (x + east, y + north, (wind + turn) % 8, new_tack), -cost


class Node:
    def __init__(self) -> None:
        self.visits, self.total = 0, 0.0
        self.children: dict[object, Node] = defaultdict(Node)


class PlainUCT:
    def __init__(self, lake: PlainSailing, seed: int, simulations: int) -> None:
        self.lake, self.rng, self.simulations = lake, random.Random(seed), simulations
        self.call_count, self.exploration = 0, 0.0

    def decide(self, state: State) -> int:
        pilot_returns, root = [self.run_rollout(state, LOOKAHEAD) for _ in range(12)], Node()
        self.exploration = math.sqrt(2) * (max(pilot_returns) - min(pilot_returns))
        for _ in range(self.simulations):
            self.simulate(root, state, LOOKAHEAD)
        return max(self.lake.get_actions(state), key=lambda action: root.children[action].visits)

    def simulate(self, node: Node, state: State, remaining_steps: int) -> float:
        actions = self.lake.get_actions(state)
        if not actions or not remaining_steps:
            return 0.0
        action = self.select_action(node, actions)
        next_state, value = self.lake.step(state, action, self.rng)
        edge = node.children[action]
        self.call_count += 1
        if next_state in edge.children:
            value += self.simulate(edge.children[next_state], next_state, remaining_steps - 1)
        else:
            edge.children[next_state] = Node()
            value += self.run_rollout(next_state, remaining_steps - 1)
        node.visits += 1
        edge.visits += 1
        edge.total += value
        return value

    def select_action(self, node: Node, actions: list[int]) -> int:
        if untried := [action for action in actions if action not in node.children]:
            return self.rng.choice(untried)
        scale = self.exploration * math.sqrt(math.log(node.visits))

        def compute_ucb(action: int) -> float:
            edge = node.children[action]
            return edge.total / edge.visits + scale / math.sqrt(edge.visits)

        return max(actions, key=compute_ucb)

    def run_rollout(self, state: State, remaining_steps: int) -> float:
        value, steps = 0.0, 0
        while steps < remaining_steps and (actions := self.lake.get_actions(state)):
            state, reward = self.lake.step(state, self.rng.choice(actions), self.rng)
            value, steps = value + reward, steps + 1
        self.call_count += steps
        return value
