import re
import shlex
from pathlib import Path

import pytest

from memdig._cli import _build_parser

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["testing.md", "saved-reports.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert "model" in names


def test_the_commands_parse():
    for line in "".join(blocks("command-line.md", "sh")).splitlines():
        _, *arguments = shlex.split(re.sub(r"<\(.*?\)", "pipe", line))
        assert _build_parser().parse_args(arguments).command == arguments[0]
