"""User-defined MDPs from table files and arrays."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import scipy.sparse
from scipy.sparse import csr_array, csr_matrix, eye_array

from framework import ArrayMDP
from framework.core.errors import ConfigError
from framework.mdp.problem import MDPProblem
from framework.mdp.user_defined import TableMDP

MACHINE = (Path(__file__).parents[2] / "examples" / "my_mdp.csv").read_text()
# Run while new and service when worn: two equations at discount 0.95.
NEW, WORN = np.linalg.solve(np.eye(2) - 0.95 * np.array([[0.7, 0.3], [0.9, 0.1]]), [10, -4])


def write_table(text, **settings):
    Path("my_mdp.csv").write_bytes(text.encode())
    return TableMDP(path="my_mdp.csv", **settings)


def compute_optimal_value(env, discount=0.95):
    return MDPProblem(env=env, discount=discount).optimal_value


def test_table_in_working_directory_is_solved(run):
    write_table(MACHINE)
    result = run("mdp_solve", "env=table", "env.path=my_mdp.csv", "discount=0.95")
    assert result.facts["optimal_value"] == pytest.approx(NEW, abs=1e-8)
    assert result.tables["solution"]["action"].tolist() == ["run", "service", "repair"]
    assert "my_mdp.csv" in result.report.title and result.facts["objective"] == "discounted"


def test_edited_table_invalidates_stored_result(run):
    for text, value in ((MACHINE, NEW), (MACHINE.replace("sold,1,20", "sold,1,2000"), None)):
        write_table(text)
        result = run("mdp_solve", "env=table", "env.path=my_mdp.csv", "discount=0.95", "output=here")
        assert result.agents["fastest"]["value"] == pytest.approx(result.facts["optimal_value"])
        assert (result.facts["optimal_value"] == pytest.approx(NEW)) == bool(value)


def test_spreadsheet_csv_dialect_is_parsed():
    header, *rows = MACHINE.replace(",", ";").replace(".", ",").replace("false", "FALSE").splitlines()
    saved = ["\ufeffMachine upkeep;;;;;", ";;;;;", header.title().replace("_", " "), *rows, ";;;;;"]
    assert compute_optimal_value(write_table("\r\n".join(saved).replace("0,7", "70%"))) == pytest.approx(
        NEW, abs=1e-8
    )


def test_shuffled_parquet_rows_give_same_value():
    write_table(MACHINE)
    pandas.read_csv("my_mdp.csv").iloc[[0, 7, 4, 2, 6, 1, 5, 3]].to_parquet("my_mdp.parquet")
    assert compute_optimal_value(TableMDP(path="my_mdp.parquet")) == pytest.approx(NEW, abs=1e-8)


def test_numeric_states_start_in_first_listed_state():
    text = "state,action,next_state,probability,reward\n7,0,2.0,1,1\n2,0,2,1/2,0\n2,0,7,1/2,0\n"
    assert compute_optimal_value(write_table(text), 0.5) == pytest.approx(1.2)
    assert compute_optimal_value(write_table(text, start=2), 0.5) == pytest.approx(0.4)


def test_start_distribution_weights_state_values(run):
    write_table(MACHINE)
    result = run(
        "mdp_solve", "env=table", "env.path=my_mdp.csv", "discount=0.95", "env.start={new:0.25,worn:0.75}"
    )
    assert result.facts["optimal_value"] == pytest.approx(0.25 * NEW + 0.75 * WORN)


def test_terminal_row_terminates_in_state_with_actions():
    text = "state,action,next_state,probability,reward,terminal\na,go,a,0.5,1,no\na,go,a,0.5,1,yes\n"
    assert compute_optimal_value(write_table(text), 1) == pytest.approx(2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "broken,0.4",
            "broken,0.3",
            "line 4: state 'worn', action 'run': the probabilities sum to 0.9, not 1",
        ),
        ("new,0.9", "new,NaN", "line 6: state 'worn', action 'service': column 'probability' holds 'NaN'"),
        ("1,-30", "1,nan", "line 8: state 'broken', action 'repair': column 'reward' holds 'nan'"),
        ("1,-30", "1,", "line 8: state 'broken', action 'repair': column 'reward' is empty"),
        ("worn,0.1", "worn,-0.1", "line 7: state 'worn', action 'service': -0.1 is not a probability"),
        (
            "20,true",
            "20,false",
            "line 9: state 'broken', action 'scrap': it leads to 'sold', which has no action",
        ),
        (
            "run,broken",
            "run,Broken",
            "line 5: state 'worn', action 'run': it leads to 'Broken', which has no action",
        ),
        ("20,true", "20,maybe", "line 9: column 'terminal' holds 'maybe'"),
        ("next_state", "to", "no column 'next_state'"),
    ],
)
def test_invalid_table_error_names_state_action_and_line(run, old, new, message):
    Path("my_mdp.csv").write_text(MACHINE.replace(old, new))
    with pytest.raises(ConfigError, match=f"^env.path: my_mdp.csv.*{message}"):
        run("mdp_solve", "env=table", "env.path=my_mdp.csv")


@pytest.mark.parametrize(
    ("start", "message"), [("wron", "Did you mean worn"), ({"new": 0.5}, "sum to 1"), ("sold", "terminal")]
)
def test_invalid_start_is_rejected(start, message):
    with pytest.raises(ConfigError, match=f"^start: .*{message}"):
        write_table(MACHINE, start=start)


# Puterman's two-state example: the value is (5 - 5.5 d) / ((1 - d / 2) (1 - d)) from state 0 for d over 10/11.
TRANSITIONS = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
REWARDS = np.array([[5, 10], [-1, -np.inf]])


@pytest.mark.parametrize("kind", [np.array, np.ndarray.tolist, csr_array, csr_matrix])
def test_array_mdp_matches_closed_form(kind):
    env = ArrayMDP(transitions=[kind(matrix) for matrix in TRANSITIONS], rewards=REWARDS)
    assert compute_optimal_value(env) == pytest.approx((5 - 5.5 * 0.95) / (0.525 * 0.05))
    by_successor = [kind(np.array(matrix, float)) for matrix in ([[2, 4], [0, 0]], [[0, 5], [0, 0]])]
    for terminal in ([1], [False, True]):
        env = ArrayMDP(
            transitions=[kind(matrix) for matrix in TRANSITIONS], rewards=by_successor, terminal=terminal
        )
        assert compute_optimal_value(env, 1) == pytest.approx(6)


FOREST = np.array([[[0.1, 0.9, 0.0], [0.1, 0.0, 0.9], [0.1, 0.0, 0.9]], [[1.0, 0.0, 0.0]] * 3])
FOREST_REWARDS = np.array([[0.0, 0.0], [0.0, 1.0], [4.0, 2.0]])
CONTAINERS = {
    f"{layout}_{kind}": getattr(scipy.sparse, f"{layout}_{kind}")
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
} | {
    "dataframe": pandas.DataFrame,
    "nullable_dataframe": lambda matrix: pandas.DataFrame(matrix, dtype="Float64"),
    "sparse_dataframe": lambda matrix: pandas.DataFrame(matrix).astype(pandas.SparseDtype(float, 0)),
    "matrix": lambda matrix: matrix.view(np.matrix),
    "tuples": lambda matrix: tuple(map(tuple, matrix.tolist())),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_all_containers_give_same_value(convert):
    """Waiting in every state is optimal, for each form of the rewards."""
    transitions, by_state = tuple(map(convert, FOREST)), FOREST_REWARDS[:, :1]
    expected = np.linalg.solve(np.eye(3) - 0.9 * FOREST[0], by_state)[0, 0]
    by_successor = [convert(np.repeat(column[:, None], 3, axis=1)) for column in FOREST_REWARDS.T]
    digests = set()
    for rewards in (convert(FOREST_REWARDS), by_successor, convert(by_state), convert(by_state.T)):
        env = ArrayMDP(transitions=transitions, rewards=rewards, start=convert(np.array([[1.0, 0, 0]])))
        assert compute_optimal_value(env, 0.9) == pytest.approx(expected)
        digests.add(env.digest)
    assert len(digests) > 1


@pytest.mark.parametrize("convert", [list, tuple, np.array, pandas.Series, scipy.sparse.coo_array])
def test_rewards_by_state(convert):
    """The state count equals the action count, so rewards by action would have the same shape."""
    env = ArrayMDP(transitions=TRANSITIONS, rewards=convert([3.0, 1.0]))
    assert compute_optimal_value(env, 0.5) == pytest.approx(
        3 + 0.5 * 4
    )  # both states choose the even mixture, worth 4


@pytest.mark.parametrize("name", ["dok_array", "lil_matrix", "dataframe", "matrix", "tuples"])
def test_containers_survive_launch(name, run):
    convert = CONTAINERS[name]
    env = ArrayMDP(transitions=list(map(convert, FOREST)), rewards=convert(FOREST_REWARDS))
    assert run("mdp_solve", env=env, discount=0.9).facts["optimal_value"] == pytest.approx(26.244)


def test_three_dimensional_containers():
    matrices = np.empty(2, object)
    matrices[:] = [csr_matrix(matrix) for matrix in FOREST]
    for transitions in (matrices, scipy.sparse.coo_array(FOREST)):
        assert compute_optimal_value(
            ArrayMDP(transitions=transitions, rewards=FOREST_REWARDS), 0.9
        ) == pytest.approx(26.244)


def test_sparse_arrays_stay_sparse_in_launch(run):
    states = 200_000  # dense, 320 GB
    chain = ArrayMDP(
        transitions=[eye_array(states, k=1)], rewards=np.ones((states, 1)), terminal=[states - 1]
    )
    assert run("mdp_solve", discount=0.5, env=chain).facts["optimal_value"] == pytest.approx(2)


def test_digest_includes_sparse_arrays():
    one, other = (ArrayMDP(transitions=[csr_array(matrix)], rewards=[[1], [0]]) for matrix in TRANSITIONS)
    assert one.digest != other.digest


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transitions": TRANSITIONS * [1, 0.5]}, "state 0, action 0: the probabilities sum to 0.75"),
        ({"transitions": TRANSITIONS * [[1], [0]]}, "state 1, action 0: the probabilities sum to 0,"),
        ({"transitions": TRANSITIONS * np.nan}, "nan is not a probability"),
        ({"transitions": TRANSITIONS[:, :1]}, "square"),
        ({"transitions": 3}, "a matrix for each action"),
        ({"rewards": [[1, np.nan], [0, 0]]}, "state 0, action 1: the reward nan"),
        ({"rewards": [[1, 1], [-np.inf, -np.inf]]}, "state 1 has no legal action"),
        ({"rewards": [1, 2, 3]}, r"shape is \(3,\)"),
        ({"rewards": [[1, 2], [3]]}, "rewards: .*rectangular"),
        ({"rewards": [["a", "b"], ["c", "d"]]}, "rewards: .*real numbers"),
        ({"rewards": np.zeros((2, 3, 3))}, r"shape is \(2, 3, 3\)"),
        ({"transitions": TRANSITIONS + 0j}, "transitions: .*complex"),
        ({"transitions": TRANSITIONS[0]}, "a matrix for each action"),
        ({"transitions": []}, "a matrix for each action"),
        (
            {"transitions": [pandas.DataFrame(m, ["a", "b"], ["b", "a"]) for m in TRANSITIONS]},
            "transitions: .*one order",
        ),
        (
            {
                "transitions": [pandas.DataFrame(m, ["a", "b"], ["a", "b"]) for m in TRANSITIONS],
                "rewards": pandas.DataFrame(REWARDS, ["b", "a"]),
            },
            "rewards: .*one order",
        ),
        ({"start": "first"}, "start: .*real numbers"),
        ({"rewards": 1}, "shape"),
        ({"terminal": [0, 0, 1]}, "distinct states"),
        ({"terminal": [2]}, "below 2"),
        ({"start": 2}, "below 2"),
    ],
)
def test_invalid_arrays_are_rejected(settings, message):
    with pytest.raises(ConfigError, match=message):
        ArrayMDP(**{"transitions": TRANSITIONS, "rewards": REWARDS} | settings)
