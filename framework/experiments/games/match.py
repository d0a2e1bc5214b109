"""A round robin, in which each pair of agents plays each opening from both sides."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from framework.core.errors import ConfigError, prefix_config_key
from framework.core.work_unit import StageOutputs, WorkUnit
from framework.experiments.experiment import NamedFigures, StageGenerator
from framework.experiments.games.accuracy import Accuracy
from framework.experiments.games.analysis import Analysis
from framework.experiments.games.base import MetricValues
from framework.experiments.games.match_base import MatchExperiment, average_by_opening
from framework.experiments.games.move_statistics import MoveStatistics
from framework.games.game import CHANCE
from framework.games.positions import get_game_instance
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.search.exact.oracle import GameSolver
from framework.search.mcts.tree_search import TreeSearch
from framework.search.overrides import find_overrides
from framework.search.player import Player
from framework.search.runners.analysis import BYPASSED_METHODS
from framework.search.runners.match import draw_opening
from framework.statistics.intervals import (
    adjust_confidence_bonferroni,
    estimate_bounded_mean,
    flatten_estimate,
)
from framework.statistics.paired_tests import get_verdict
from framework.statistics.ratings import estimate_elo_ratings, find_anchor

if TYPE_CHECKING:
    from pandas import DataFrame


_MAX_SCORED_POSITIONS = 10_000


class Match(MatchExperiment, name="match"):
    """A round robin of `runs` games for each pairing, from `position` and `opening_moves` random moves."""

    oracle: bool = False
    """Also score every agent against perfect play, on one seeded position for each opening."""
    reference: Player | None = None
    """A fixed opponent that every agent also plays. Sweeps then compare `reference_score`."""

    def validate(self) -> None:
        super().validate()
        if len(self.agents) < 2:
            raise ConfigError("agents", "a match needs two agents or more.")
        if self.oracle:
            self.create_accuracy_experiment()
        if self.reference:
            with prefix_config_key("reference"):
                self.reference.check_compatibility(self.env)

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "reference_score" if self.reference else "score", "max"

    def estimate_memory_bytes(self) -> dict[str, int]:
        reference = {"reference": self.estimate_agent_memory(self.reference)} if self.reference else {}
        return super().estimate_memory_bytes() | reference

    def describe_execution(self) -> MetricValues:
        execution = super().describe_execution()
        if self.reference and not self.reference.is_repeatable:
            return {label: entry | {"repeatable": False} for label, entry in execution.items()}
        return execution

    def create_accuracy_experiment(self) -> Accuracy:
        return Accuracy(
            env=self.env,
            agents=self.agents,
            seed=self.seed,
            runs=min(self.runs // 2, _MAX_SCORED_POSITIONS),
            node_limit=GameSolver().get_node_limit(self.env) // 100,
        )

    @property
    def pairings(self) -> list[tuple[str, str]]:
        """The pairs of labels in alphabetical order, so that the order of `agents` affects no game."""
        return list(itertools.combinations(sorted(self.agents), 2))

    def run_stages(self) -> StageGenerator:
        searchers = {
            label: agent
            for label, agent in self.agents.items()
            if isinstance(agent, TreeSearch) and not find_overrides(agent, BYPASSED_METHODS)
        }
        analysis = None
        if searchers and self.env.player(self.root_state) != CHANCE:
            analysis = Analysis(env=self.env, agents=searchers, seed=self.seed, position=self.position)
        analysis_unit_count = sum(1 for _ in analysis.iterate_units()) if analysis else 0
        outputs = yield lambda: itertools.chain(
            analysis.iterate_units() if analysis else (), self.iterate_units()
        )
        analysis_result = (
            analysis.build_result(itertools.islice(outputs, analysis_unit_count)) if analysis else None
        )
        result = self.build_result(outputs)
        if analysis_result:
            result.facts |= analysis_result.facts
            result.tables |= analysis_result.tables
            for label, metrics in analysis_result.agents.items():
                result.agents[label] |= {"opening_move": metrics["move"], "opening_value": metrics["value"]}
        if self.reference:
            head_to_heads = yield from self.play_pairs(
                {label: (agent, self.reference) for label, agent in self.agents.items()}
            )
            for label, head_to_head in head_to_heads.items():
                result.agents[label]["reference_score"] = estimate_bounded_mean(
                    average_by_opening(head_to_head.scores)
                )
            result.tables["reference_games"] = self.build_scores_table(head_to_heads)
            result.report.columns.insert(0, "reference_score")
            result.report.notes.append(
                "The reference score is against the fixed opponent under `reference` in config.yaml, "
                "on the same openings."
            )
        if self.oracle:
            accuracy = self.create_accuracy_experiment()
            positions = yield from accuracy.collect_positions()
            _add_accuracy(
                result,
                (yield from accuracy.score_positions(positions)),
                accuracy.describe_positions(positions),
            )
        return result

    def iterate_units(self) -> Iterator[WorkUnit]:
        return self.iterate_game_units(
            {(first, second): (self.agents[first], self.agents[second]) for first, second in self.pairings}
        )

    def build_result(self, outputs: StageOutputs) -> Result:
        score_blocks: dict[tuple[str, str], list[np.ndarray]] = {pairing: [] for pairing in self.pairings}
        statistics = {label: MoveStatistics(self.env.max_length) for label in self.agents}
        for pairing, arrays in outputs:
            score_blocks[pairing].append(arrays["scores"])
            for side, label in enumerate(pairing):
                statistics[label].add_output(arrays, side)
        scores = {pairing: np.concatenate(blocks) for pairing, blocks in score_blocks.items()}
        opening_scores = {pairing: average_by_opening(game_scores) for pairing, game_scores in scores.items()}
        ratings, anchor = estimate_elo_ratings(list(self.agents), opening_scores), find_anchor(opening_scores)
        scores |= {(second, first): 1.0 - game_scores for (first, second), game_scores in scores.items()}
        agents = {}
        for label in self.agents:
            game_scores = np.array(
                [scores[label, second] for second in sorted(self.agents) if second != label]
            )
            score = estimate_bounded_mean(average_by_opening(game_scores.mean(axis=0)))
            agents[label] = {
                "score": score,
                "elo": ratings[label],
                **_count_outcomes(game_scores),
                **statistics[label].summarize_metrics(),
            }
        notes = [
            f"{self.runs:,} games per pairing: {self.runs // 2:,} openings of {self.opening_moves} random "
            "moves, each played from both sides. Confidence intervals are 95%, over openings. Elo averages 0"
            + (f" over {', '.join(anchor)}." if len(anchor) < len(self.agents) else "."),
            "Head-to-head intervals are simultaneous (Bonferroni-adjusted).",
        ]
        if any((rating["low"] is None) != (rating["high"] is None) for rating in ratings.values()):
            notes.append(
                "Some agents won every game against the rest, so that Elo gap has only a lower bound."
            )
        return Result(
            agents=agents,
            runs=self.build_games_table(scores),
            facts={"elo_anchor": anchor},
            timing={
                "agents": {
                    label: agent_statistics.summarize_timing()
                    for label, agent_statistics in statistics.items()
                }
            },
            curves=make_dataframe(
                [
                    {"agent": label, **row}
                    for label, agent_statistics in statistics.items()
                    for row in agent_statistics.iterate_curve_points()
                ]
            ),
            tables={"head_to_head": make_dataframe(list(self.iterate_head_to_head_rows(scores)))},
            report=Report(
                title="Round robin",
                columns=[
                    "score",
                    "elo",
                    "wins",
                    "draws",
                    "losses",
                    "simulations_per_move",
                    "mean_depth",
                    "seconds_per_move",
                ],
                tables={"head_to_head": "Head to head"},
                notes=notes,
            ),
        )

    def iterate_head_to_head_rows(self, scores: dict[tuple[str, str], np.ndarray]) -> Iterator[MetricValues]:
        confidence = adjust_confidence_bonferroni(len(self.pairings))
        for first, second in itertools.combinations(self.agents, 2):
            score = estimate_bounded_mean(average_by_opening(scores[first, second]), confidence)
            verdict = get_verdict(score, 0.5, above=f"{first} is stronger", below=f"{second} is stronger")
            yield {
                "agent": first,
                "opponent": second,
                **flatten_estimate("score", score),
                **_count_outcomes(scores[first, second]),
                "verdict": verdict,
            }

    def format_opening(self, opening_index: int) -> str:
        game = get_game_instance(self.env, self.seed, opening_index)
        return game.write_position(
            draw_opening(game, self.position, self.opening_moves, self.seed, opening_index)[0]
        )

    def build_games_table(self, scores: dict[tuple[str, str], np.ndarray]) -> DataFrame:
        openings = [self.format_opening(opening_index) for opening_index in range(self.runs // 2)]
        runs, sides = np.arange(self.runs), list(itertools.permutations(self.agents, 2))
        return make_dataframe(
            {
                "agent": np.repeat([first for first, _ in sides], self.runs),
                "opponent": np.repeat([second for _, second in sides], self.runs),
                "run": np.tile(runs, len(sides)),
                "position": np.tile(np.repeat(openings, 2), len(sides)),
                "player": np.concatenate([(runs + (first > second)) % 2 for first, second in sides]),
                "score": np.concatenate([scores[side] for side in sides]),
            }
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import match, search

        yield "scores", match.plot_scores(result)
        if "tree_top" in result.tables:
            yield "depth_by_move", match.plot_depth_by_move(result)
            yield "root_visits", search.plot_root_visits(result)
            yield "tree_top", search.plot_tree_top(result)


def _add_accuracy(result: Result, accuracy_result: Result, description: str) -> None:
    for label, metrics in accuracy_result.agents.items():
        result.agents[label] |= {
            name: metrics[name] for name in ("decision_regret", "blunder_rate") if name in metrics
        }
    result.facts |= accuracy_result.facts
    result.tables["decisions"] = accuracy_result.runs
    result.report.columns.insert(result.report.columns.index("elo") + 1, "decision_regret")
    unsolved = accuracy_result.facts["unsolved_positions"]
    result.report.notes.append(
        f"Decision regret is the drop in exact value, on {description}"
        + (f", excluding {unsolved:,} that reached the node limit." if unsolved else ".")
    )


def _count_outcomes(scores: np.ndarray) -> dict[str, int]:
    return {
        "wins": int((scores > 0.5).sum()),
        "draws": int((scores == 0.5).sum()),
        "losses": int((scores < 0.5).sum()),
    }
