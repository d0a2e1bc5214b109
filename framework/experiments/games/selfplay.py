"""Trains a network by self-play, and evaluates each iteration against a fixed opponent and perfect play."""

import dataclasses
import itertools
from collections.abc import Generator, Iterator, Mapping
from functools import cached_property, partial
from typing import Annotated, Literal

from annotated_types import Interval

from framework.core.component import Count
from framework.core.errors import ConfigError, prefix_config_key
from framework.core.numerics.random import StreamKind, derive_stream_key
from framework.core.work_unit import (
    Arrays,
    ProgressUpdate,
    Stage,
    StageOutputs,
    WorkUnit,
    concatenate_arrays,
    concatenate_by_tag,
    group_outputs,
    split_into_blocks,
)
from framework.experiments.experiment import Experiment, NamedFigures, RunCount, StageGenerator
from framework.experiments.games.accuracy import Accuracy, OracleScorer
from framework.experiments.games.base import MetricValues, check_players
from framework.experiments.games.match_base import MatchExperiment, average_by_opening
from framework.experiments.games.position_base import GamePosition, MoveCount
from framework.games.game import Game
from framework.learned.guided import Guided
from framework.learned.network import FINAL_CHECKPOINT, Network, get_game_identity
from framework.learned.root_selection import GumbelRoot, RootSelection
from framework.learned.selfplay import HeldOutPositions, SelfPlayGames, generate_games
from framework.learned.training import Trainer, TrainingState, train_network
from framework.reporting.dataframes import make_dataframe
from framework.reporting.tables import format_interval
from framework.results.result import Report, Result
from framework.search.overrides import DECISION_METHODS, refuse_overrides
from framework.search.player import Player
from framework.statistics.intervals import estimate_bounded_mean, flatten_estimate
from framework.statistics.ratings import estimate_elo_gap

_MAX_CHECKPOINTS = 8
_EVALUATION_METRICS = ("blunder_rate", "decision_regret", "score", "elo")


class SelfPlay(Experiment, name="selfplay"):
    """Trains the network of the `guided` agent by self-play, and rates it against the other agent."""

    env: Game
    agents: Mapping[str, Player] = dataclasses.field(default_factory=dict)
    iterations: Annotated[int, Interval(ge=1, le=10_000)] = 10
    games: Annotated[int, Interval(ge=1, le=10**6)] = 1000
    """The self-play games per iteration, which search with `simulations` and `root`."""
    simulations: Count = 32
    root: RootSelection = GumbelRoot()
    opening_moves: MoveCount = 4
    """A self-play game starts with up to this many random moves, and a rated game with 2."""
    trainer: Trainer = Trainer()
    rated_games: RunCount = 100
    held_out: Annotated[int, Interval(ge=1, le=100_000)] = 300
    """The number of positions, of `min_moves` to `max_moves` moves, that are scored and never trained on."""
    min_moves: MoveCount | None = None
    max_moves: MoveCount | None = None

    def validate(self) -> None:
        super().validate()
        if len(self.agents) != 2 or not isinstance(self.agents.get("guided"), Guided):
            raise ConfigError("agents", "self-play takes guided and one opponent, as in agents=[guided,uct].")
        if self.rated_games % 2:
            raise ConfigError("rated_games", "must be even, since each opening is played from both sides.")
        if self.guided.evaluator is not None:
            raise ConfigError(
                "agents.guided.evaluator", "self-play trains a new network, or one from a checkpoint."
            )
        with prefix_config_key("agents.guided"):
            refuse_overrides(
                self.guided,
                (*DECISION_METHODS, "create_decision", "merge_results", "run_search", "run_searches"),
                "self-play calls grown, and samples its moves from the policy of `root`",
            )
        check_players({"guided": self.create_agent(self.initial_network)}, self.env)
        with prefix_config_key("trainer"):
            self.trainer.check_dependencies()
        self.rating_experiment, self.accuracy_experiment  # noqa: B018  (constructing them validates their keys)

    @property
    def objective(self) -> tuple[str, Literal["min", "max"]]:
        return "decision_regret", "min"

    @property
    def guided(self) -> Guided:
        return self.agents["guided"]  # type: ignore[return-value]

    @property
    def opponent_label(self) -> str:
        return next(label for label in self.agents if label != "guided")

    @cached_property
    def initial_network(self) -> Network:
        if isinstance(self.guided.model, Network):
            return self.guided.model
        return Network.create_untrained(
            self.env,
            self.trainer.width,
            self.trainer.layers,
            derive_stream_key(self.seed, StreamKind.INSTANCE),
        )

    @cached_property
    def accuracy_experiment(self) -> Accuracy:
        settings = {name: getattr(self, name) for name in ("env", "seed", "min_moves", "max_moves")}
        return Accuracy(
            agents={self.opponent_label: self.agents[self.opponent_label]}, runs=self.held_out, **settings
        )

    def estimate_memory_bytes(self) -> dict[str, int]:
        return {
            f"agents.{label}": agent.estimate_session_bytes(self.env) for label, agent in self.agents.items()
        }

    def create_agent(self, network: Network) -> Guided:
        return dataclasses.replace(self.guided, checkpoint=None, evaluator=network)

    @cached_property
    def rating_experiment(self) -> MatchExperiment:
        agents = {self.opponent_label: self.agents[self.opponent_label]}
        return MatchExperiment(
            env=self.env, agents=agents, seed=self.seed, runs=self.rated_games, opening_moves=2
        )

    def run_stages(self) -> StageGenerator:
        """Each stage trains on the games so far, while the workers play more and evaluate the previous network."""
        yield ProgressUpdate(0.0, "", [])
        positions = yield from self.accuracy_experiment.collect_positions()
        outputs = yield partial(self.accuracy_experiment.iterate_units, positions)
        outputs_by_tag = concatenate_by_tag(
            ("oracle" if tag[0] is None else "baseline", arrays) for tag, arrays in outputs
        )
        scorer = OracleScorer(outputs_by_tag["oracle"]["values"])
        baseline = scorer.compute_metrics(outputs_by_tag["baseline"]["choices"])
        held_out = HeldOutPositions.from_states(
            self.env, (self.env.read_position(position.text)[1] for position in positions)
        )
        rows: list[MetricValues] = []
        checkpoints = yield from self.run_iterations(positions, scorer, held_out, rows)
        return self.build_result(rows, positions, scorer, baseline, checkpoints)

    def run_iterations(
        self,
        positions: list[GamePosition],
        scorer: OracleScorer,
        held_out: HeldOutPositions,
        rows: list[MetricValues],
    ) -> Generator[Stage | ProgressUpdate, StageOutputs, dict[str, bytes]]:
        progress, checkpoints = TrainingState.from_network(self.initial_network), {}
        replay_buffer: list[SelfPlayGames] = []
        totals: MetricValues = {"iteration": 0, "games": 0, "positions": 0, "total_simulations": 0}
        training_row: MetricValues | None = dict(totals)
        for stage in range(self.iterations + 2):
            network = Network(weights=progress.get_arrays("average"), game=get_game_identity(self.env))
            training_units = (
                [self.create_training_unit(progress, stage, replay_buffer)]
                if 0 < stage <= self.iterations
                else []
            )
            selfplay_units = (
                list(self.iterate_selfplay_units(network, held_out, stage)) if stage < self.iterations else []
            )
            evaluation_units = list(self.iterate_evaluation_units(network, positions)) if training_row else []
            outputs_by_tag = group_outputs(
                (yield partial(itertools.chain, training_units, selfplay_units, evaluation_units))
            )
            if training_row:
                rows.append(training_row | self.compute_evaluation_metrics(scorer, outputs_by_tag))
                if stage == self.iterations + 1:
                    checkpoints[FINAL_CHECKPOINT] = network.to_bytes()
                elif stage > 1 and training_row["iteration"] % -(-self.iterations // _MAX_CHECKPOINTS) == 0:
                    checkpoints[f"iteration-{training_row['iteration']}.safetensors"] = network.to_bytes()
                yield ProgressUpdate(
                    (stage + 1) / (self.iterations + 2),
                    self.format_progress(rows[-1]),
                    list(_iterate_curve_points(rows[-1])),
                )
            training_row = None
            for arrays in outputs_by_tag["training"]:
                policy, value = arrays.pop("losses").tolist()
                progress = TrainingState(arrays=arrays, steps=progress.steps + self.trainer.steps)
                training_row = totals | {"iteration": stage, "policy_loss": policy, "value_loss": value}
            if selfplay_units:
                new_games = SelfPlayGames.from_outputs(outputs_by_tag["selfplay"])
                replay_buffer = [*replay_buffer, new_games][-self.trainer.window :]
                totals["games"] += self.games
                totals["positions"] += len(new_games.values)
                totals["total_simulations"] += sum(
                    int(part["simulations"].sum()) for part in outputs_by_tag["selfplay"]
                )
        return checkpoints

    def create_training_unit(
        self, progress: TrainingState, stage: int, replay_buffer: list[SelfPlayGames]
    ) -> WorkUnit:
        args = (
            self.trainer,
            progress,
            self.env,
            derive_stream_key(self.seed, stage, StreamKind.RESAMPLING),
            *replay_buffer,
        )
        return WorkUnit(
            train_network, args, 1e-5 * self.trainer.steps * self.trainer.batch, "training", in_driver=True
        )

    def iterate_selfplay_units(
        self, network: Network, held_out: HeldOutPositions, stage: int
    ) -> Iterator[WorkUnit]:
        agent = dataclasses.replace(
            self.create_agent(network), simulations=self.simulations, seconds=None, trees=1, root=self.root
        )
        game_seconds = agent.estimate_seconds(self.env) * min(self.env.max_length, 100) / 2
        seed = derive_stream_key(self.seed, stage, StreamKind.AGENT)
        for runs in split_into_blocks(self.games, agent.get_tree_batch_size(self.env)):
            yield WorkUnit(
                generate_games,
                (agent, self.env, held_out, self.opening_moves, seed, runs),
                game_seconds * len(runs),
                "selfplay",
            )

    def iterate_evaluation_units(self, network: Network, positions: list[GamePosition]) -> Iterator[WorkUnit]:
        guided = self.create_agent(network)
        yield from self.rating_experiment.iterate_game_units(
            {"rating": (guided, self.agents[self.opponent_label])}
        )
        yield from (
            unit._replace(tag="scoring")
            for unit in self.accuracy_experiment.iterate_choice_units(guided, positions, None)
        )

    def compute_evaluation_metrics(
        self, scorer: OracleScorer, outputs_by_tag: dict[str, list[Arrays]]
    ) -> MetricValues:
        scores = average_by_opening(concatenate_arrays(outputs_by_tag["rating"])["scores"])
        rating = {"score": estimate_bounded_mean(scores), "elo": estimate_elo_gap(scores)}
        return scorer.compute_metrics(concatenate_arrays(outputs_by_tag["scoring"])["choices"]) | rating

    def format_progress(self, row: MetricValues) -> str:
        fields = [
            f"{name.replace('_', ' ')} {row[name]:.3f}"
            for name in ("policy_loss", "value_loss")
            if name in row
        ]
        fields += [
            f"{name.replace('_', ' ')} {format_interval(*flatten_estimate(name, row[name]).values())}"
            for name in ("elo", "blunder_rate")
            if name in row
        ]
        return f"Iteration {row['iteration']} of {self.iterations}: {', '.join(fields)}"

    def build_result(
        self,
        rows: list[MetricValues],
        positions: list[GamePosition],
        scorer: OracleScorer,
        baseline: MetricValues,
        checkpoints: dict[str, bytes],
    ) -> Result:
        flat_rows = [
            {key: cell for name, value in row.items() for key, cell in flatten_estimate(name, value).items()}
            for row in rows
        ]
        notes = [
            f"Blunders and regret are on {self.accuracy_experiment.describe_positions(positions)}, "
            "which were held out of this training"
            + ", though perhaps not of its checkpoint's" * bool(self.guided.checkpoint)
            + (
                f" ({int((~scorer.is_solved).sum())} that reached the node limit are omitted)."
                if not scorer.is_solved.all()
                else "."
            ),
            f"Score and Elo are against {self.opponent_label}, in {self.rated_games} games."
            + " Where one side won every game, the Elo interval is open on one side."
            * any(row["score"]["mean"] in (0, 1) for row in rows),
            "Confidence intervals are 95%, over positions and openings. They omit the variance between seeds.",
            "The network is in checkpoints/. Use it with agents.guided.checkpoint=DIRECTORY.",
        ]
        return Result(
            agents={"guided": rows[-1], self.opponent_label: baseline},
            runs=make_dataframe([{"agent": "guided", "run": 0, **row} for row in flat_rows]),
            facts={
                "blunder_possible": int(scorer.can_blunder.sum()),
                "parameters": sum(array.size for array in self.initial_network.weights.values()),
            },
            curves=make_dataframe([point for row in rows for point in _iterate_curve_points(row)]),
            checkpoints=checkpoints,
            report=Report(
                f"After {self.iterations} iterations of self-play",
                [*_EVALUATION_METRICS, "games", "positions"],
                notes=notes,
            ),
        )

    @staticmethod
    def plot_figures(result: Result) -> NamedFigures:
        from framework.reporting.figures import learning

        yield "training", learning.plot_training(result)


def _iterate_curve_points(row: MetricValues) -> Iterator[MetricValues]:
    for name in ("policy_loss", "value_loss", *_EVALUATION_METRICS):
        if name in row:
            value = row[name] if isinstance(row[name], dict) else {"mean": row[name]}
            yield {"agent": "guided", "metric": name, "step": row["iteration"], **value}
