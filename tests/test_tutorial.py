"""The tutorial's code and commands run in order, and produce the files that it names."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from support.launching import REPOSITORY_ROOT, run_command


def test_tutorial_produces_its_files():
    page = (REPOSITORY_ROOT / "docs" / "tutorial.md").read_text()
    blocks = re.findall(r"```(python)?\n(.*?)```", page, re.S)
    policy, plot = (code for language, code in blocks if language)
    Path("decaying.py").write_text(policy)
    for command in (code for language, code in blocks if not language):
        program, *arguments = shlex.split(command.replace("\\\n", ""))
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            run_command(*arguments, "cluster=inline", "tracking=none")
    subprocess.run([sys.executable, "-c", plot], check=True)
    patterns = [*re.findall(r"^\| `(out/[^`]+)`", page, re.M), "regret.pdf"]
    assert len(patterns) == 5 and all(list(Path().glob(pattern)) for pattern in patterns)
