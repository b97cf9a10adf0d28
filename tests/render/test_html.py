"""The page and the notebook display, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from report_samples import AWKWARD_NAMES, awkward_report, named_arrays

import memdig

_OFFLINE = "--disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *_OFFLINE.split()]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def view(browser, tmp_path):
    """Opens HTML from a file. The test fails if the page has an error or fetches anything."""
    context, problems = browser.new_context(offline=True), []
    page, file = context.new_page(), tmp_path / "page.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request))

    def open_html(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_html
    context.close()
    assert problems == []


def model(scale=1):
    return {
        "encoder": {"wide": np.zeros(60_000 * scale), "narrow": np.zeros(20_000, "f4")},
        "head": np.zeros(30_000 // scale),
        "small": np.zeros(120),
    }


def column(page, number=1):
    return page.locator(f"#table tbody td:nth-child({number})").all_text_contents()


def box(page, name):
    return page.locator("#chart button").filter(has=page.get_by_text(name, exact=True))


def width(page, name):
    return box(page, name).bounding_box()["width"] / page.locator("#chart").bounding_box()["width"]


def test_the_chart_is_to_scale_and_zooms(view):
    page = view(memdig.dig(model()).to_html())
    assert "in 4 arrays" in page.locator(".totals").inner_text()
    assert width(page, "['encoder']") == pytest.approx(0.7, abs=0.01)
    box(page, "['encoder']").click()
    assert width(page, "['wide']") == pytest.approx(6 / 7, abs=0.01)
    assert box(page, "['head']").count() == 0
    page.locator("#trail button").click()
    assert width(page, "['head']") == pytest.approx(0.3, abs=0.01)


def test_the_table_sorts_by_value_and_searches(view):
    page = view(memdig.dig(model()).to_html())
    sizes = ["468.8 KiB", "234.4 KiB", "78.1 KiB", "960 B"]
    page.locator("th", has_text="path").click()
    assert column(page)[0] == "['encoder']['narrow']"
    page.locator("th", has_text="memory").click()
    assert column(page, 4) == sizes
    page.locator("th", has_text="memory").click()
    assert column(page, 4) == sizes[::-1]
    page.fill("#search", "ENCODER float64")
    assert column(page) == ["['encoder']['wide']"]
    assert page.inner_text("#count") == "1 of 4"


def test_a_diff_shows_growth_in_colour(view):
    page = view(memdig.diff(memdig.dig(model()), memdig.dig(model(2))).to_html())
    assert column(page, 4) == ["+468.8 KiB", "-117.2 KiB"]
    colour = "box => getComputedStyle(box).backgroundColor.match(/[0-9.]+/g).map(Number)"
    grew, shrank = (box(page, name).evaluate(colour) for name in ("['wide']", "['head']"))
    assert grew[0] > grew[1]  # more red than green
    assert shrank[0] < shrank[1]


def test_100_000_arrays_make_few_elements_and_all_can_be_found(view):
    page = view(named_arrays([f".part{at}" for at in range(100_000)]).to_html())
    assert page.locator("*").count() < 3000
    page.click("#more")
    assert len(column(page)) == 400
    page.fill("#search", "part99999")
    assert column(page) == [".part99999"]


@pytest.mark.parametrize("is_diff", [False, True])
def test_names_stay_text_on_the_page(view, is_diff):
    report = awkward_report()
    shown = memdig.diff(named_arrays(["x"]), report) if is_diff else report
    page = view(shown.to_html(title=AWKWARD_NAMES[0]))
    assert page.title() == AWKWARD_NAMES[0]
    assert column(page)[: len(AWKWARD_NAMES)] == AWKWARD_NAMES
    assert AWKWARD_NAMES[1] in page.inner_text("#findings")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_an_empty_report_has_a_page(view):
    empty = named_arrays([])
    for shown in (empty, memdig.diff(empty, empty)):
        assert view(shown.to_html()).inner_text("#count") == "0"


def in_notebook(report, text="black", background="white"):
    style = f"color:{text};background:{background}"
    return f'<!DOCTYPE html><meta charset="utf-8"><body style="{style}">{report._repr_html_()}'


@pytest.mark.parametrize(("text", "background"), [("0, 0, 0", "white"), ("240, 240, 240", "#111")])
def test_the_notebook_tree_folds_and_takes_the_themes_colour(view, text, background):
    page = view(in_notebook(memdig.dig(model()), f"rgb({text})", background))
    wide = page.locator(".memdig-row", has_text="['wide']")
    colours = "rows => [...new Set(rows.map(row => getComputedStyle(row).color))]"
    assert page.locator(".memdig *").evaluate_all(colours) == [f"rgb({text})"]
    bar, track = (wide.locator(s).bounding_box() for s in (".memdig-bar span", ".memdig-bar"))
    assert bar["width"] / track["width"] == pytest.approx(0.6, abs=0.01)
    assert wide.is_visible()
    page.locator("summary", has_text="['encoder']").click()
    assert not wide.is_visible()


def test_names_stay_text_in_a_notebook(view):
    page = view(in_notebook(awkward_report()))
    assert page.locator("script, img").count() == 0
    assert all(name in page.text_content(".memdig") for name in AWKWARD_NAMES)
