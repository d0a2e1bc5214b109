"""Line styles are stable and distinct, and labels wrap without loss."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from framework.config.composer import CONFIG_DIRECTORY, Composer
from framework.config.registry import get_builtin_classes
from framework.core.component import Agent
from framework.reporting.figures.style import get_line_styles, wrap_text


def test_builtin_agent_has_same_colour_in_all_experiments():
    colours = defaultdict(set)
    for file in (CONFIG_DIRECTORY / "exp").glob("*.yaml"):
        agents = Composer([]).load_files((f"+exp={file.stem}",))[1]["agents"]
        for label, style in get_line_styles(agents).items():
            colours[label].add(style["color"])
    assert len(colours["thompson"]) == len(colours["uct"]) == 1
    assert {label for label, used_colours in colours.items() if len(used_colours) > 1} & set(
        get_builtin_classes(Agent)
    ) == set()


@given(
    st.lists(st.sampled_from([*sorted(get_builtin_classes(Agent)), *"abcdefgh"]), unique=True, max_size=40)
)
def test_line_styles_are_distinct(labels):
    line_styles = get_line_styles(labels)
    assert list(line_styles) == labels
    assert len({tuple(style.values()) for style in line_styles.values()}) == len(labels)


def test_user_agent_colour_is_independent_of_builtin_agents():
    for others in ([], ["ucb1"], ["thompson", "ucb1"], ["kl_ucb", "moss", "uniform"]):
        assert get_line_styles([*others, "mine"])["mine"] == get_line_styles(["mine"])["mine"]


@given(st.text("ab_ ", max_size=140))
def test_wrapped_label_fits_width_and_keeps_all_characters(label):
    lines = wrap_text(label, 20).split("\n")
    assert max(map(len, lines)) <= 20
    assert "".join(lines).replace(" ", "") == label.replace(" ", "")
