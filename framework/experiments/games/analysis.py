"""Analyses one position, with the trees of each search distributed over the workers."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from framework.core.component_errors import wrap_component_errors
from framework.core.errors import ConfigError, prefix_config_key
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.core.work_unit import Arrays, StageOutputs, WorkUnit, get_block_size, split_into_blocks
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.games.base import GameExperiment, MetricValues
from framework.games.checked_calls import get_checked_player
from framework.games.game import CHANCE, Game, State
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.search.mcts.root_statistics import RootMove, SearchSummary
from framework.search.mcts.tree_search import TreeSearch
from framework.search.overrides import refuse_overrides
from framework.search.proofs import UNPROVED, WIN
from framework.search.runners.analysis import BYPASSED_METHODS, TOP_DEPTH, search_trees

_PROOF_NAMES = {UNPROVED: "", 0.0: "loss", 0.5: "draw", 1.0: "win"}
_MAX_TOP_ROWS = 1000
_MAX_BATCHED_TREES = 16


class Analysis(GameExperiment, name="analysis"):
    """Reports each search's move, value and tree statistics in one position."""

    agents: Mapping[str, TreeSearch] = dataclasses.field(default_factory=dict)

    def validate(self) -> None:
        super().validate()
        if self.env.player(self.root_state) == CHANCE:
            raise ConfigError("position", f"chance moves next in {self.position!r}; add its move.")
        for label, agent in self.agents.items():
            with prefix_config_key(f"agents.{label}"):
                refuse_overrides(
                    agent,
                    BYPASSED_METHODS,
                    "an analysis spreads the trees over the workers. Override grow or conclude, or use a match",
                )

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "value", "max"

    @property
    def decision_key(self) -> int:
        return derive_stream_key(
            self.seed, 0, StreamKind.AGENT, len(self.env.read_position(self.position)[0]) + 1
        )

    def run_stages(self) -> StageGenerator:
        return self.build_result((yield self.iterate_units))

    def iterate_units(self) -> Iterator[WorkUnit]:
        for label, agent in self.agents.items():
            tree_seconds = agent.estimate_seconds(self.env) / agent.trees + 2e-3
            for indices in split_into_blocks(
                agent.trees,
                max(
                    get_block_size(tree_seconds, target_seconds=0.02),
                    min(agent.get_tree_batch_size(self.env), _MAX_BATCHED_TREES),
                ),
            ):
                args = agent, self.env, self.position, self.decision_key, indices
                yield WorkUnit(search_trees, args, tree_seconds * len(indices), label)

    def build_result(self, outputs: StageOutputs) -> Result:
        searches = {label: _SearchAccumulator(self.env, self.root_state) for label in self.agents}
        for label, arrays in outputs:
            searches[label].add_output(arrays)
        agents, timing = {}, {}
        tables: dict[str, list[MetricValues]] = defaultdict(list)
        for label, search in searches.items():
            with wrap_component_errors("in the final choice", self.agents[label]):
                agents[label], timing[label], rows = search.summarize(self.agents[label], self.decision_key)
            for name in rows:
                tables[name] += [{"agent": label, **row} for row in rows[name]]
        board, player = self.env.board(self.root_state), get_checked_player(self.env, self.root_state)
        depths = [
            {"agent": label, "metric": "simulations_by_depth", "step": depth, "mean": count}
            for label, metrics in agents.items()
            for depth, count in enumerate(metrics["depth_histogram"])
        ]
        scale = "1 a win, 0.5 a draw, 0 a loss"
        if self.env.stepwise:
            scale = f"0 stands for a return of {self.env.lowest:g}, and 1 for {self.env.highest:g}"
        location = f"position {self.position}" if self.position else "the start"
        report = Report(
            title=f"Search from {location}",
            preface=f"{self.env.show(self.root_state)}\n{'XO'[player]} to move",
            columns=[
                *(
                    "move",
                    "move_name",
                    "value",
                    "proof",
                    "agreement",
                    "total_simulations",
                    "nodes",
                    "mean_depth",
                    "max_depth",
                ),
                *("simulations_per_second", "memory_bytes", "principal_variation"),
            ],
            tables={"root_moves": "Root moves, pooled over all trees"},
            notes=[f"Values are for the player to move: {scale}. Speed is per core."],
        )
        return Result(
            agents=agents,
            runs=make_dataframe(
                [
                    {"agent": label, "run": 0, "position": self.position, **_select_scalars(agents[label])}
                    for label in agents
                ]
            ),
            facts={
                "position": self.position,
                "player_to_move": player,
                "board": None if board is None else board.tolist(),
                "played_by_columns": board is not None and board.shape[1] == self.env.actions,
            },
            timing={"agents": timing},
            curves=make_dataframe(depths),
            tables={name: make_dataframe(rows) for name, rows in tables.items()},
            report=report,
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import search

        yield "root_visits", search.plot_root_visits(result)
        yield "tree_top", search.plot_tree_top(result)
        yield "depth_histogram", search.plot_depth_histogram(result)


class _SearchAccumulator:
    """Accumulates the trees of one agent."""

    def __init__(self, game: Game, root: State) -> None:
        self.game, self.root_state, legal = game, root, game.list_legal_actions(root)
        self.legal_action_count = len(legal)
        self.has_names = any(game.describe_action(root, action) != str(action + 1) for action in legal)
        self.summaries: list[SearchSummary] = []
        self.variations: list[dict[int, list[int]]] = []
        self.top_nodes: dict[tuple[int, ...], RootMove] = {}

    def add_output(self, arrays: Arrays) -> None:
        trees: dict[int, Arrays] = defaultdict(dict)
        for name, array in arrays.items():
            index, _, array_name = name.partition("/")
            trees[int(index)][array_name] = array
        for _, tree in sorted(trees.items()):
            self.summaries.append(SearchSummary.from_arrays(tree))
            self.variations.append(
                {line[0]: [action for action in line if action >= 0] for line in tree["lines"].tolist()}
            )
            for row in tree["top"].tolist():
                path = tuple(int(action) for action in row[:TOP_DEPTH] if action >= 0)
                move = RootMove(path[-1], int(row[TOP_DEPTH]), *row[TOP_DEPTH + 1 :])
                self.top_nodes[path] = (
                    move.add_statistics(self.top_nodes[path]) if path in self.top_nodes else move
                )

    def summarize(
        self, agent: TreeSearch, key: int
    ) -> tuple[MetricValues, MetricValues, dict[str, list[MetricValues]]]:
        """Return the agent's metrics, its timing, and its rows of each table."""
        merged = agent.merge_results(self.summaries, key)
        pooled, action = merged.pooled, merged.move.action
        # The variation comes from the tree with the best proof of the chosen move, or else the most visits.
        candidates = [
            (move.proof, move.visits, -tree)
            for tree, summary in enumerate(self.summaries)
            for move in summary.moves
            if move.action == action
        ]
        metrics = self.build_statistics(pooled, merged.move, self.variations[-max(candidates)[2]][action])
        metrics |= {
            "agreement": merged.agreement,
            "trees": agent.trees,
            "depth_histogram": pooled.depths[: pooled.max_depth + 1].tolist(),
        }
        rows: dict[str, list[MetricValues]] = defaultdict(list)
        for tree, (summary, vote) in enumerate(zip(self.summaries, merged.votes, strict=True)):
            voted_move = next(move for move in summary.moves if move.action == vote)
            rows["trees"].append(
                {
                    "tree": tree,
                    **self.build_statistics(summary, voted_move, self.variations[tree][vote]),
                    **_summarize_speed(summary),
                }
            )
            rows["tree_moves"] += [
                {"tree": tree, **self.build_move_row(move)} for move in sorted(summary.moves)
            ]
            rows["tree_depths"] += [
                {"tree": tree, "depth": depth, "simulations": summary.depths[depth]}
                for depth in np.flatnonzero(summary.depths)
            ]
        rows["root_moves"] = [
            self.build_move_row(move) | {"votes": merged.votes.count(move.action)}
            for move in sorted(pooled.moves)
        ]
        for path, move in sorted(self.top_nodes.items(), key=lambda item: (-item[1].visits, item[0]))[
            :_MAX_TOP_ROWS
        ]:
            rows["tree_top"].append(
                {
                    "line": " ".join(map(self.game.action_name, path)),
                    **self.build_move_row(move, at_root=False),
                }
            )
        return metrics, _summarize_speed(pooled), rows

    def build_statistics(self, summary: SearchSummary, move: RootMove, variation: list[int]) -> MetricValues:
        # A draw or a loss is the position's value only when no other move is untried or unproved.
        is_proved = move.proof == WIN or (
            len(summary.moves) == self.legal_action_count
            and all(other.proof != UNPROVED for other in summary.moves)
        )
        return {
            **self.build_move_row(move),
            "proof": format_proof(move.proof) if is_proved else "",
            "principal_variation": self.game.write_position(variation),
            "total_simulations": summary.simulations,
            "nodes": summary.nodes,
            "mean_depth": summary.mean_depth,
            "max_depth": summary.max_depth,
            "memory_bytes": summary.memory_bytes,
        }

    def build_move_row(self, move: RootMove, at_root: bool = True) -> MetricValues:
        name_column = (
            {"move_name": self.game.describe_action(self.root_state, move.action)}
            if self.has_names and at_root
            else {}
        )
        return {
            "move": move.action + 1,
            **name_column,
            "visits": move.visits,
            "value": move.value,
            "proof": format_proof(move.proof),
        }


def format_proof(proof: float) -> str:
    return _PROOF_NAMES.get(proof, "exact")


def _summarize_speed(summary: SearchSummary) -> dict[str, float]:
    return {"seconds": summary.seconds, "simulations_per_second": summary.simulations / summary.seconds}


def _select_scalars(metrics: MetricValues) -> MetricValues:
    return {name: value for name, value in metrics.items() if not isinstance(value, list)}
