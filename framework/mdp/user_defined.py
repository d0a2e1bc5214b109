"""User-defined MDPs, from a table file or from arrays."""

from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from framework.core.errors import ConfigError, format_suggestions
from framework.mdp.environment import Label, TabularMDP
from framework.mdp.model.array_conversion import convert_dok_matrices, read_arrays, to_dense
from framework.mdp.model.sparse_model import (
    SparseModel,
    TransitionColumns,
    build_model,
    create_start_distribution,
)

_COLUMNS = ("state", "action", "next_state", "probability", "reward")


class TableMDP(TabularMDP, name="table"):
    """A CSV or Parquet file with columns state, action, next_state, probability, reward and optionally terminal.

    States and actions are names or numbers. `terminal` marks the rows that end the episode. Episodes start in
    the first state listed, unless `start` gives a state or a probability for each of several.
    """

    path: str
    start: str | dict[str, float] | None = None

    def validate(self) -> None:
        _ = self.contents

    @cached_property
    def contents(self) -> tuple[SparseModel, list[Label], list[Label]]:
        """The model, the state labels and the action labels."""
        from framework.tables.reader import read_table
        from framework.tables.type_conversion import InvalidCellError

        table = read_table(self.path, "path", _COLUMNS)
        states, indices = _factorize_labels(np.concatenate([table.text("state"), table.text("next_state")]))
        actions, action = _factorize_labels(table.text("action"))
        state, successor = np.split(indices, 2)

        def format_pair(state: int, action: int) -> str:
            return f"state {states[state]!r}, action {actions[action]!r}"

        def create_error(row: int, message: str) -> ConfigError:
            return table.error(row, f"{format_pair(state[row], action[row])}: {message}")

        try:
            probability, reward = table.numbers("probability"), table.numbers("reward")
        except ConfigError as error:
            row = cast(InvalidCellError, error.__context__).row
            raise create_error(row, error.message.removeprefix(table.error(row, "").message)) from None
        is_terminating = (
            table.parse_booleans("terminal") if table.has_column("terminal") else np.zeros(len(table), bool)
        )
        is_dead_end = ~np.isin(successor, state) & ~is_terminating & (probability != 0)
        if is_dead_end.any():
            row = int(is_dead_end.argmax())
            raise create_error(
                row,
                f"it leads to {states[successor[row]]!r}, which has no action and is not terminal. "
                "Add rows for that state, or set this row's `terminal` column to true.",
            )
        rows = TransitionColumns(state, action, successor, probability, reward, is_terminating)
        return (
            build_model(rows, self.build_start_distribution(states), table.error, format_pair),
            states,
            actions,
        )

    def build_start_distribution(self, states: list[Label]) -> np.ndarray:
        if self.start is None:
            return create_start_distribution(0, len(states))
        start = np.zeros(len(states))
        for name, probability in ({self.start: 1.0} if isinstance(self.start, str) else self.start).items():
            if _parse_label(name) not in states:
                raise ConfigError(
                    "start", f"{name!r} is not a state. {format_suggestions(name, map(str, states[:30]))}"
                )
            start[states.index(_parse_label(name))] += probability
        return start

    @property
    def label(self) -> str:
        return Path(self.path).name

    def get_input_data(self) -> object:
        return self.contents[0].get_field_values(), *self.contents[1:]

    def build_model(self) -> SparseModel:
        return self.contents[0]

    def describe_state(self, state: int) -> Label:
        return self.contents[1][state]

    def get_action_names(self) -> list[Label]:
        return self.contents[2]


def _parse_label(name: str) -> int | str:
    """Return an int for "3" and for "3.0", which spreadsheets may write; otherwise `name` itself."""
    integer_part, _, decimals = name.partition(".")
    is_integer = integer_part.removeprefix("-").isdecimal() and not decimals.strip("0")
    return int(integer_part) if is_integer and str(int(integer_part)) == integer_part else name


def _factorize_labels(names: np.ndarray) -> tuple[list[Label], np.ndarray]:
    """Return the distinct labels in order of appearance, and the index of each name among them."""
    import pandas

    indices, raw_labels = pandas.factorize(names)
    merged, distinct = pandas.factorize(np.array([_parse_label(str(name)) for name in raw_labels], object))
    return distinct.tolist(), merged[indices]


class ArrayMDP(TabularMDP):
    """A tabular MDP from NumPy arrays, nested sequences, DataFrames or SciPy sparse matrices.

    Sparse matrices stay sparse. States are matched by position, not by DataFrame label.

    Args:
        transitions: Probabilities of shape (actions, states, states), as `[action][state, next_state]`.
        rewards: Rewards of shape (states,), (states, actions), or that of `transitions`. A reward of -inf
            at [state, action] makes that action illegal in that state.
        terminal: The indices of the terminal states, or a boolean mask of shape (states,).
        start: The initial state, or probabilities of shape (states,).

    Raises:
        ConfigError: A shape does not match, a row does not sum to 1, or a value is NaN.
    """

    transitions: Any
    rewards: Any
    terminal: Any = ()
    start: Any = 0

    def validate(self) -> None:
        for name, value in self.get_field_values().items():
            object.__setattr__(self, name, convert_dok_matrices(value))
        _ = self.model

    def get_input_data(self) -> object:
        return self.model.get_field_values()

    def get_nonterminal_mask(self, states: int) -> np.ndarray:
        terminal = np.ravel(self.terminal)
        if terminal.dtype == bool and len(terminal) == states:
            return ~terminal
        is_nonterminal = ~np.isin(np.arange(states), terminal)
        # Repeats are rejected, because a list of 0s and 1s could be either indices or a mask.
        if terminal.dtype == bool or (~is_nonterminal).sum() != len(terminal):
            raise ConfigError("terminal", f"list distinct states below {states}, or give a bool for each.")
        return is_nonterminal

    def build_model(self) -> SparseModel:
        matrices, rewards = read_arrays(self.transitions, self.rewards)
        states = matrices[0].shape[0]
        is_nonterminal, parts = self.get_nonterminal_mask(states), []
        for action, matrix in enumerate(matrices):
            # An explicit 0 in each row makes an empty row fail the check that it sums to 1.
            state, successor = (np.r_[index, :states] for index in (matrix.row, matrix.col))
            probability, is_included = np.r_[matrix.data, np.zeros(states)], is_nonterminal[state]
            if isinstance(rewards, np.ndarray):
                reward = rewards[state, action]
                is_included &= reward != -np.inf
            else:
                reward = np.where(probability == 0, 0.0, rewards[action][state, successor])
            columns = state, np.full(len(state), action), successor, probability, reward
            parts.append([column[is_included] for column in columns])
        start = to_dense(self.start, "start")
        start = create_start_distribution(start.item(), states) if start.ndim == 0 else start.ravel()
        if start.shape != (states,) or not start.any():
            raise ConfigError("start", f"give a state below {states}, or a probability for each.")
        model = build_model(TransitionColumns(*map(np.concatenate, zip(*parts, strict=True))), start)
        if (is_dead_end := model.get_terminal_mask() & is_nonterminal).any():
            raise ConfigError(
                "rewards", f"state {is_dead_end.argmax()} has no legal action and is not terminal."
            )
        return model
