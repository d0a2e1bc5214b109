"""Seeded input files for the environments that read a user's data."""

import numpy as np
import pandas as pd


def write_inputs() -> None:
    rng, rows = np.random.default_rng(0), 30_011
    features = pd.DataFrame(rng.normal(size=(rows, 7)).round(3)).add_prefix("x")
    features["region"] = rng.choice(["north", "south", "east"], rows)
    best = (features.iloc[:, :3] + rng.normal(size=(rows, 3))).to_numpy().argmax(axis=1)
    features.assign(label=best).to_csv("labelled.csv", index=False)
    actions = rng.integers(3, size=rows)
    log = features.assign(action=actions, reward=(actions == best).astype(int), propensity=1 / 3)
    log.to_csv("log.csv", index=False)
    log[: rows // 10].to_csv("short_log.csv", index=False)

    pd.DataFrame(rng.random((rows, 7)).round(3)).add_prefix("arm").to_csv("rewards.csv", index=False)
    edges = [(f"n{start}", f"n{end}") for start in range(37) for end in range(start + 1, min(start + 4, 38))]
    roads = pd.DataFrame(edges, columns=["from", "to"])
    roads.assign(cost=rng.uniform(1, 3, len(roads)).round(2)).to_csv("roads.csv", index=False)

    states, actions, _ = np.indices((311, 3, 4)).reshape(3, -1)
    transitions = {"state": states, "action": actions, "next_state": rng.integers(311, size=len(states))}
    pd.DataFrame(transitions).assign(probability=0.25, reward=rng.random(len(states)).round(3)).to_csv(
        "transitions.csv", index=False
    )
