"""The manual's commands are valid, its links resolve, and its reference matches the code."""

import re
import runpy
import shlex
import shutil

import pytest
from support.launching import REPOSITORY_ROOT

from framework.config.composer import CONFIG_DIRECTORY, Composer
from framework.config.job import make_job

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^[# ]*(?:regretlab launch|python scripts/launch.py) ((?:-m )?\+exp=[a-z].*)", re.M)
SOURCES = [
    *PAGES,
    *sorted(CONFIG_DIRECTORY.glob("exp/*.yaml")),
    *sorted((REPOSITORY_ROOT / "examples").glob("*.py")),
]
COMMANDS = sorted(
    {line for file in SOURCES for line in COMMAND.findall(re.sub(r"\\\n[# ]*", "", file.read_text()))}
)
EXTERNAL_INPUTS = ("HOST:PORT", "my_parts.", "decaying.", "rewards.csv", "roads.csv", "checkpoint=")


@pytest.mark.parametrize(
    "command", [line for line in COMMANDS if not any(word in line for word in EXTERNAL_INPUTS)]
)
def test_documented_command_is_valid(command, monkeypatch, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    overrides = [word for word in shlex.split(command, comments=True) if word != "-m"]
    assert make_job(Composer(), Composer().expand_sweep(overrides)[0][0]).experiment.agents


def test_file_links_resolve():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert len(links) > 20 and [link for page, link in links if not (page.parent / link).exists()] == []


def test_section_links_resolve():
    def read_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text())
    ]
    broken_links = [
        name for page, file, name in links if name not in read_anchors(page.parent / file if file else page)
    ]
    assert len(links) > 10 and broken_links == []


def test_reference_is_up_to_date():
    script = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "reference.py"))
    assert script["render_page"]() == script["PAGE"].read_text(), "run: python scripts/reference.py"


def test_python_examples_of_launching_page_run():
    namespace = {}
    for code in re.findall(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs" / "launching.md").read_text(), re.S
    ):
        exec(code, namespace)
    assert namespace["lake"].facts["optimal_value"] == pytest.approx(
        0.99**5
    )  # the goal is 6 steps from the start
    assert namespace["result"].agents["parallel"]["score"]["n"] == 10
