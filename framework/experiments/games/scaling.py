"""The scaling of root parallelism: strength by trees, budget and merge rule, and speed-up by workers."""

import dataclasses
import itertools
import time
import uuid
from collections.abc import Generator, Iterator, Mapping
from functools import cached_property, partial
from typing import Annotated

from annotated_types import MinLen

from framework.core.component import Count
from framework.core.errors import ConfigError
from framework.core.work_unit import Stage, StageOutputs, WorkUnit
from framework.experiments.experiment import MAX_AGENTS, NamedFigures, StageGenerator
from framework.experiments.games.base import MetricValues
from framework.experiments.games.match_base import MatchExperiment, average_by_opening
from framework.reporting.dataframes import make_dataframe
from framework.results.result import Report, Result
from framework.search.mcts.agent import MCTS
from framework.search.mcts.final_selection import MergeRule
from framework.search.runners.timing import time_trees
from framework.statistics.intervals import estimate_bounded_mean, flatten_estimate

OPPONENT = "opponent"
Counts = Annotated[tuple[Count, ...], MinLen(1)]
_TIMED_TREES = 16


class Scaling(MatchExperiment, name="scaling"):
    """One MCTS agent plays `runs` games against `opponent` for each number of trees, budget and merge rule."""

    trees: Counts = (1, 2, 4, 8)
    simulations: Counts = (256, 1024)
    """Each value is used both as the budget of every tree and as a total that is split among the trees."""
    merges: Annotated[tuple[MergeRule, ...], MinLen(1)] = ("visits", "vote", "value")
    timed_simulations: Count | None = None
    """The budget per tree of the search timed on 1, 2, 4, ... workers: 500,000, or 500 if interpreted."""

    def validate(self) -> None:
        super().validate()
        searchers = [agent for label, agent in self.agents.items() if label != OPPONENT]
        if OPPONENT not in self.agents or len(searchers) != 1 or not isinstance(searchers[0], MCTS):
            raise ConfigError(
                "agents",
                f"scaling takes one MCTS agent and one labelled {OPPONENT}, as in agents=[uct,{OPPONENT}].",
            )
        for total, trees in itertools.product(self.simulations, self.trees):
            if total % trees:
                raise ConfigError("simulations", f"{total} cannot be shared equally among {trees} trees.")
        if len(self.evaluated_agents) > MAX_AGENTS:
            raise ConfigError(
                "trees", f"with simulations and merges, this makes more than {MAX_AGENTS} settings."
            )

    @property
    def searcher(self) -> MCTS:
        return next(agent for label, agent in self.agents.items() if label != OPPONENT)  # type: ignore[return-value]

    def iterate_grid(self) -> Iterator[tuple[MetricValues, str, MCTS]]:
        """Yield each grid point with the label and the agent that represent it."""
        for equal, budget, merge, trees in itertools.product(
            ("per_tree", "total"), self.simulations, self.merges, self.trees
        ):
            per_tree = budget if equal == "per_tree" else budget // trees
            rule = merge if trees > 1 else "visits"  # one tree has nothing to merge
            agent = dataclasses.replace(
                self.searcher, trees=trees, simulations=per_tree, seconds=None, merge=rule
            )
            yield (
                {"equal": equal, "budget": budget, "merge": merge, "trees": trees},
                f"{trees}x{per_tree}-{rule}",
                agent,
            )

    @cached_property
    def evaluated_agents(self) -> Mapping[str, MCTS]:
        return {label: agent for _, label, agent in self.iterate_grid()}

    def estimate_memory_bytes(self) -> dict[str, int]:
        return {
            "simulations": max(
                agent.estimate_session_bytes(self.env) for agent in self.evaluated_agents.values()
            ),
            "timed_simulations": self.timed_agent.estimate_memory_bytes(self.env),
            f"agents.{OPPONENT}.simulations": self.agents[OPPONENT].estimate_session_bytes(self.env),
        }

    @cached_property
    def timed_agent(self) -> MCTS:
        is_compiled = self.searcher.is_compiled and self.env.is_compiled
        simulations = self.timed_simulations or (500_000 if is_compiled else 500)
        return dataclasses.replace(self.searcher, trees=_TIMED_TREES, simulations=simulations, seconds=None)

    def run_stages(self) -> StageGenerator:
        opponent = self.agents[OPPONENT]
        head_to_heads = yield from self.play_pairs(
            {label: (agent, opponent) for label, agent in self.evaluated_agents.items()}
        )
        agents = {
            label: {"score": estimate_bounded_mean(average_by_opening(head_to_head.scores))}
            for label, head_to_head in head_to_heads.items()
        }
        speed_up_rows = yield from self.time_workers()
        return Result(
            agents=agents,
            runs=self.build_scores_table(head_to_heads),
            timing={"speed_up": speed_up_rows},
            tables={
                "strength": make_dataframe(
                    [
                        point | {"agent": label} | flatten_estimate("score", agents[label]["score"])
                        for point, label, _ in self.iterate_grid()
                    ]
                ),
                "speed_up": make_dataframe(speed_up_rows),
            },
            report=Report(
                title="Score against the fixed opponent, by TREESxSIMULATIONS-MERGE",
                columns=["score"],
                tables={
                    "speed_up": f"One search of {_TIMED_TREES} trees "
                    f"of up to {self.timed_agent.simulations:,} simulations"
                },
                notes=[
                    f"{self.runs:,} games each, on the same openings from both sides. Confidence intervals are 95%.",
                    "Speed-up is a single measurement, repeated at each launch, on as many workers as were free. "
                    "A tree that proves its root stops early.",
                ],
            ),
        )

    def time_workers(self) -> Generator[Stage, StageOutputs, list[MetricValues]]:
        """Time one search split into 1, 2, 4, ... units, for as long as each unit gets a separate worker.

        An untimed warm-up comes first, in which the workers load the code and allocate their memory.
        """
        warm_up_outputs = yield partial(
            self.iterate_timing_units, self.timed_agent, _TIMED_TREES, uuid.uuid4().hex
        )
        free_workers = len({int(arrays["worker"][0]) for _, arrays in warm_up_outputs})
        rows: list[MetricValues] = []
        for workers in (2**power for power in range(free_workers.bit_length())):
            start_time = time.perf_counter()
            outputs = yield partial(self.iterate_timing_units, self.timed_agent, workers, uuid.uuid4().hex)
            seconds = time.perf_counter() - start_time
            unit_outputs = [arrays for _, arrays in outputs]
            if len({int(output["worker"][0]) for output in unit_outputs}) < workers:
                break
            rows.append(
                {
                    "workers": workers,
                    "total_simulations": sum(int(output["simulations"][0]) for output in unit_outputs),
                    "seconds": seconds,
                    "speed_up": (rows[0]["seconds"] if rows else seconds) / seconds,
                }
            )
        return rows

    def iterate_timing_units(self, agent: MCTS, unit_count: int, nonce: str) -> Iterator[WorkUnit]:
        for unit_index in range(unit_count):
            args = (
                agent,
                self.env,
                self.position,
                self.seed,
                range(unit_index, agent.trees, unit_count),
                nonce,
            )
            yield WorkUnit(time_trees, args, agent.estimate_seconds(self.env) / unit_count)

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import scaling

        yield "strength", scaling.plot_strength(result)
        if len(result.tables["speed_up"]) > 1:
            yield "speed_up", scaling.plot_speed_up(result)
