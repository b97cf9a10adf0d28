"""The manual is run, and what it prints is compared with what the pages show.

A comment on the line before a block changes that: `<!-- not run -->` is for a fragment that needs
the reader's own files, and `<!-- within 30% -->` for figures that depend on the machine. In a
`text` block, a first or last line of `...` stands for the output before or after. A shell block is
run only after `<!-- run -->`, and then each line that the page shows must be among those printed.
"""

import doctest
import importlib.util
import inspect
import re
import shlex
import shutil
import sys
from itertools import dropwhile
from pathlib import Path

import pytest
from helpers import run_python

import memdig
from memdig._cli import _build_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)( (?:[kKMGT]i?)?B\b|%)?")
END_OF_BLOCK = "=== a text block follows ==="
RUN = "print(subprocess.run({}, stdout=-1, stderr=-2, encoding='utf-8').stdout)"
SECONDS = re.compile(r"[\d.]+ s\b")


def blocks(page):
    return [found for found in BLOCK.findall(page.read_text("utf-8")) if found[0] != "not run"]


def has(page, language):
    return any(found == language for _, found, _ in blocks(page))


@pytest.mark.parametrize("page", [p for p in PAGES if has(p, "python")], ids=lambda page: page.name)
def test_a_page_s_python_runs_and_prints_what_the_page_shows(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = ["import subprocess, sys; sys.stdout.reconfigure(encoding='utf-8')"]
    shown, is_shell = [], False
    for note, language, text in blocks(page):
        for heavy in re.findall(r"^(?:import|from) .*\b(torch|transformers|jax)\b", text, re.M):
            if importlib.util.find_spec(heavy) is None:
                pytest.skip(f"{heavy} is not installed")
        if note == "run":
            program.append(RUN.format([sys.executable, "-X", "utf8", "-m", *shlex.split(text)]))
        program.append({"python": text, "text": f"print({END_OF_BLOCK!r})"}.get(language, ""))
        shown += [(note, text, is_shell)] * (language == "text")
        is_shell = note == "run"
    printed = run_python("\n".join(program), cwd=tmp_path, encoding="utf-8").split(END_OF_BLOCK)
    assert len(printed) == len(shown) + 1
    for (note, text, is_shell), output in zip(shown, printed, strict=False):
        share = int(found[1]) / 100 if (found := re.fullmatch(r"within (\d+)%", note)) else 0.05
        compare = missing_line if is_shell else difference
        assert compare(text, output, share) is None, f"it printed:\n{output}"


def missing_line(shown, printed, share):
    shown, printed = (SECONDS.sub("", text).splitlines() for text in (shown, printed))
    lines = (line for line in shown if line.strip() not in ("", "..."))
    return next((line for line in lines if all(difference(line, p, share) for p in printed)), None)


def difference(shown, printed, share):
    """The first way in which a page's output is wrong. Sizes vary with the libraries' versions."""
    if shown.startswith("...\n"):
        shown = shown.removeprefix("...\n")
        first = wording(shown.partition("\n")[0])
        printed = "\n".join(dropwhile(lambda line: wording(line) != first, printed.splitlines()))
    if shown.rstrip().endswith("\n..."):
        shown = shown.rstrip().removesuffix("...").rstrip()
        printed = "\n".join(printed.strip("\n").splitlines()[: len(shown.splitlines())])
    if wording(shown) != wording(printed):
        return wording(shown), wording(printed)
    for ours, theirs in zip(FIGURE.finditer(shown), FIGURE.finditer(printed), strict=True):
        rounding = {None: 0, "%": 1}.get(ours[2], 64)
        if value(ours) != pytest.approx(value(theirs), rel=share, abs=rounding):
            return ours[0], theirs[0]
    return None


def wording(text):
    return re.sub(r"-{2,}", "-", FIGURE.sub("#", text)).split()


def value(figure):
    number, unit = float(figure[1].replace(",", "")), figure[2]
    return number if unit in (None, "%") else number * memdig.parse_size(f"1{unit}")


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("a  1,020 KiB  50%  ×100", True),
        ("a  1.2 MiB  50%  ×100", False),
        ("a  1.0 KiB  50%  ×100", False),
        ("a  1.0 MiB  60%  ×100", False),
        ("a  1.0 MiB  50%  ×10", False),
        ("b  1.0 MiB  50%  ×100", False),
    ],
)
def test_a_wrong_figure_is_noticed(printed, is_same):
    assert (difference("a 1.0 MiB 50% ×100", printed, 0.05) is None) == is_same


def test_the_commands_parse():
    text = "".join(text for page in PAGES for _, language, text in blocks(page) if language == "sh")
    commands = [line for line in text.splitlines() if re.match(r"memdig [a-z]", line)]
    assert len(commands) > 10
    for line in commands:
        _, *arguments = shlex.split(re.sub(r"<\(.*?\)", "pipe", line), comments=True)
        assert _build_parser().parse_args(arguments).command == arguments[0]


PUBLIC_FUNCTIONS = [
    getattr(module, name)
    for module in (memdig, memdig.testing)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name)) and name != "load_ipython_extension"
]


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS, ids=lambda function: function.__name__)
def test_help_gives_a_function_s_arguments_and_an_example(function):
    text = inspect.getdoc(function)
    arguments = inspect.signature(function).parameters
    assert [name for name in arguments if not re.search(rf"^ +.*\b{name}\b.*:", text, re.M)] == []
    assert doctest.DocTestParser().get_examples(text)


def test_the_examples_in_help_run(tmp_path):
    program = """
        import doctest, memdig
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        for module in (memdig, memdig.testing):
            for name in set(module.__all__) - {"__version__"}:
                for test in doctest.DocTestFinder().find(getattr(module, name), name, module=False):
                    runner.run(test)
        print(runner.failures, "failed", runner.tries > 20)
    """
    printed = run_python(program, cwd=tmp_path, encoding="utf-8")
    assert printed.endswith("0 failed True\n"), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(
        r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_page_is_in_the_readme_and_every_public_name_in_a_page():
    readme, *_ = texts = [page.read_text("utf-8") for page in PAGES]
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    names = [*memdig.__all__, *memdig.testing.__all__]
    assert [name for name in names if not any(name in text for text in texts)] == []
