"""Asset selection as a contextual bandit, on a user's prices or a synthetic market."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from annotated_types import Interval

from framework.contextual.environments.asset_returns import VALUE_DESCRIPTIONS, ValueKind, read_returns
from framework.contextual.environments.contextual_bandit import ContextObservation, ContextualBandit
from framework.contextual.environments.dataset import (
    DatasetBandit,
    DatasetContents,
    check_unused_parameters,
    read_cached,
)
from framework.contextual.environments.feature_encoding import EncodedFeatures, make_read_only
from framework.contextual.environments.schema_inference import ColumnRole, has_numeric_cell
from framework.core.component import constant
from framework.core.errors import ConfigError
from framework.core.numerics.random import Random
from framework.tables.column_names import normalize_column_name
from framework.tables.reader import Table, read_table

_PREDICTOR, _EFFECT, _DRIFT, _TODAY = range(4)
_DRIFT_SD = 0.05
_MAX_ASSETS = 1000


class Portfolio(DatasetBandit, name="portfolio"):
    """The context is today's returns, an arm is an asset, and the reward is its return tomorrow, in percent.

    `path` is your table of prices or returns, with a `date` column and one column per asset, optionally
    restricted to `columns`. `values` specifies the kind of its values, if that cannot be inferred. Without
    `path` each run draws a market of `assets`, in which a mean return is a small drift plus or minus
    `predictability` times the previous return of a random asset, and the noise has standard deviation 1.
    """

    path: str | None = None
    date: str = "date"
    columns: list[str] | None = None
    values: ValueKind | None = None
    assets: Annotated[int, Interval(ge=2, le=_MAX_ASSETS)] = 5
    predictability: Annotated[float, Interval(ge=0, le=0.9)] = 0.2

    @constant
    def is_continuous(self) -> bool:
        """Only a market that is read from `path` is a table of rows."""
        return self.path is not None

    def validate(self) -> None:
        check_unused_parameters(
            self, self.path, ("date", "columns", "values", "reserved"), ("assets", "predictability")
        )
        super().validate()

    def read_contents(self) -> DatasetContents:
        if self.path is not None:
            return read_cached(self, self.path, self.read_prices)
        empty, names = np.zeros((0, self.assets)), [str(asset) for asset in range(self.assets)]
        return DatasetContents(
            EncodedFeatures.from_arrays(empty, is_preprocessed=False), names, make_read_only(empty), "any"
        )

    def read_prices(self) -> DatasetContents:
        table = read_table(str(self.path), "path", [self.date, *(self.columns or ())])
        date = table.get_column_name(self.date)
        candidate_names = sorted((name for name in table.columns if name != date), key=normalize_column_name)
        asset_columns = self.columns or [
            name for name in candidate_names if has_numeric_cell(table, name) and not _is_volume(name)
        ]
        names = [table.get_column_name(name) for name in asset_columns]
        if not 2 <= len(set(names)) == len(names) <= _MAX_ASSETS:
            raise ConfigError("columns", f"needs from 2 to {_MAX_ASSETS:,} different columns of prices.")
        returns, kind = read_returns(table.select_subtable(names, _argsort_by_date(table, date)), self.values)
        reason = "left out by the config" if self.columns else "no prices"
        roles = [ColumnRole(date, "other", "date, oldest first")]
        roles += [
            ColumnRole(name, "number", f"{VALUE_DESCRIPTIONS[kind]} scaled by earlier days") for name in names
        ]
        roles[1] = roles[1]._replace(is_flagged=self.values is None and kind != "prices")
        roles += [
            ColumnRole(name, "other", f"not used: {reason}") for name in candidate_names if name not in names
        ]
        features = EncodedFeatures.from_arrays(returns[:-1], is_preprocessed=False)
        return DatasetContents(features, names, make_read_only(returns[1:]), "any", roles)

    def memory_shape(self) -> tuple[int, int]:
        return super().memory_shape() if self.is_continuous else (4, self.assets)

    def start(self, memory: np.ndarray, rng: Random) -> None:
        if not self.is_continuous:
            for asset in range(self.assets):
                memory[_PREDICTOR, asset] = rng.integers(self.assets)
                memory[_EFFECT, asset] = self.predictability * (2 * rng.integers(2) - 1)
                memory[_DRIFT, asset], memory[_TODAY, asset] = _DRIFT_SD * rng.normal(), rng.normal()

    def deal(self, offer: ContextObservation, means: np.ndarray, memory: np.ndarray, rng: Random) -> None:
        if self.is_continuous:
            self.deal_dataset_row(offer, means, memory)
        else:
            for asset in range(self.assets):
                offer.context[asset] = memory[_TODAY, asset]
                lagged_effect = memory[_EFFECT, asset] * memory[_TODAY, int(memory[_PREDICTOR, asset])]
                means[asset] = memory[_DRIFT, asset] + lagged_effect
            offer.context[self.assets] = 1.0

    def draw_rewards(
        self,
        offer: ContextObservation,
        means: np.ndarray,
        memory: np.ndarray,
        rewards: np.ndarray,
        rng: Random,
    ) -> None:
        for asset in range(len(means)):
            if self.is_continuous:
                rewards[asset] = means[asset]
            else:
                rewards[asset] = memory[_TODAY, asset] = means[asset] + rng.normal()

    def get_max_horizon(self, pretraining_rounds: int) -> int | None:
        return super().get_max_horizon(pretraining_rounds) if self.is_continuous else None

    def check_horizon(self, horizon: int, pretraining_rounds: int) -> None:
        if self.is_continuous:
            super().check_horizon(horizon, pretraining_rounds)

    def encode_log_contexts(self, log: Table, outcome_columns: Sequence[str]) -> EncodedFeatures:
        return (DatasetBandit if self.is_continuous else ContextualBandit).encode_log_contexts(
            self, log, outcome_columns
        )

    def get_facts(self) -> dict[str, float]:
        return super().get_facts() if self.is_continuous else {}

    @property
    def comparator(self) -> str:
        return "each day's best asset in hindsight" if self.is_continuous else "each day's best mean return"


def _is_volume(column_name: str) -> bool:
    return bool({"volume", "vol", "vol."} & set(normalize_column_name(column_name).split()))


def _argsort_by_date(table: Table, name: str) -> np.ndarray:
    days = table.parse_dates(name)
    order = np.argsort(days, kind="stable")
    for index in np.flatnonzero(days[order][1:] == days[order][:-1])[:1]:
        raise table.error(
            order[index + 1], f"column {name!r} repeats {days[order[index]]}. Keep one row per day."
        )
    return order
