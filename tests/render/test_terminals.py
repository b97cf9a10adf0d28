"""Output for terminals that lack Unicode, and for the logs of CI services."""

import contextlib
import io

import numpy as np
import pytest
from report_samples import named_arrays

import memdig
from memdig._cli import main


@contextlib.contextmanager
def stdout_in(encoding):
    """Yields a function that gives what was printed."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with contextlib.redirect_stdout(stream):
        yield lambda: stream.buffer.getvalue().decode(encoding)


def model(count):
    layers = [{"w": np.zeros(500 * count), "b": np.zeros(400)} for _ in range(count)]
    return {"layers": layers, **{f"{'long ' * 20}{at}": np.zeros(999) for at in range(count)}}


def text_views(shown):
    return [repr(shown), shown.table(), shown.table(top=1), shown.tree(), shown.tree(top=1)]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp437"])
def test_every_view_is_drawn_in_ascii_and_stays_aligned(encoding):
    before, after = memdig.dig(model(6)), memdig.dig(model(12))
    with stdout_in(encoding) as printed:
        for shown in (after, memdig.diff(before, after)):
            print(*text_views(shown), shown.to_markdown(top=2), sep="\n")
        print(memdig.compare_sizes(model(12)))
        text, tree, table = printed(), after.tree(), repr(after)
    assert text.isascii() and "\\" not in text
    assert "|- ['layers']" in text and "[*] x12" in text and " -> " in text
    assert len({line.index("%") for line in tree.split("\n\n")[0].splitlines()}) == 1
    assert len({line.index("float64") for line in table.splitlines() if "float64" in line}) == 1


def test_a_name_is_escaped_only_where_stdout_lacks_its_letters():
    report = memdig.dig({"naïve 模型": np.zeros(999)})
    with stdout_in("cp1252") as printed:
        print(*text_views(report))
        assert printed().count(r"['naïve \u6a21\u578b']") == 5
    with stdout_in("utf-8"):
        assert "├─ ['naïve 模型']" in report.tree()


@pytest.mark.parametrize("layout", ["table", "tree"])
def test_the_commands_draw_in_ascii(tmp_path, layout):
    files = [str(tmp_path / name) for name in ("a.json", "b.json")]
    for file, count in zip(files, (6, 12), strict=True):
        memdig.dig(model(count)).save(file)
    for command in (["show", files[1]], ["diff", *files]):
        with stdout_in("cp1252") as printed:
            assert main([*command, "--format", layout, "--top", "2"]) == 0
            assert printed().isascii() and "\\" not in printed() and "more" in printed()


def test_a_file_is_written_whole_whatever_stdout_can_encode(tmp_path):
    old, new, out = (str(tmp_path / name) for name in ("a.json", "b.json", "out.txt"))
    memdig.dig({}).save(old)
    memdig.dig({"模型": np.zeros(999)}).save(new)
    with stdout_in("cp1252"):
        assert main(["diff", old, new, "--format", "tree", "-o", out]) == 0
    assert "─ ['模型']" in (tmp_path / "out.txt").read_text("utf-8")


@pytest.mark.parametrize("key", ["::error::x", "  ::stop-commands::x", "##[error]x", "##vso[a]x"])
def test_a_key_never_starts_a_line_as_a_command(key):
    message = " ".join([key] * 40)  # so that one lands at the start of a wrapped line
    report = named_arrays([key, "b"], [memdig.Finding(code="estimate", path=key, message=message)])
    for shown in (report, memdig.diff(named_arrays([]), report)):
        for text in (*text_views(shown), shown.to_markdown(), shown.to_csv(), shown.to_html()):
            assert key.strip() in text
            assert not [line for line in text.splitlines() if line.lstrip()[:2] in ("::", "##")]
