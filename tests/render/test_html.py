"""The page and the notebook display, in a real browser."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from report_samples import AWKWARD_NAMES, awkward_report, forests, named_arrays

import memdig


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
    assert page.inner_text("#count").startswith("1 of 4 arrays, 468.8 KiB")


def test_a_diff_shows_growth_in_colour(view):
    page = view(memdig.diff(memdig.dig(model()), memdig.dig(model(2))).to_html())
    assert column(page, 4) == ["+468.8 KiB", "-117.2 KiB"]
    colour = "box => getComputedStyle(box).backgroundColor.match(/[0-9.]+/g).map(Number)"
    names = ("['encoder']['wide']", "['head']")
    grew, shrank = (box(page, name).evaluate(colour) for name in names)
    assert grew[0] > grew[1]  # more red than green
    assert shrank[0] < shrank[1]


def test_10_000_arrays_make_few_elements_and_all_can_be_found(view):
    page = view(named_arrays([f".part{at}" for at in range(10_000)]).to_html())
    assert page.locator("*").count() < 3000
    page.click("#more")
    assert len(column(page)) == 400
    page.fill("#search", "part9999")
    assert column(page) == [".part9999"]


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
        assert view(shown.to_html()).inner_text("#count").startswith("0 ")


def transformer():
    def layer(at):
        attn = SimpleNamespace(q=np.zeros(4096 + at), k=np.zeros(4096))
        return SimpleNamespace(attn=attn, mlp=np.zeros(16_384))

    return SimpleNamespace(layers=[layer(at) for at in range(100)], head=np.zeros(500_000))


def test_a_fold_opens_in_the_chart_down_to_one_member(view):
    page = view(memdig.dig(transformer()).to_html())
    box(page, "[*] ×100").click()
    page.locator('#chart button[title^=".layers[37]:"]').click()
    assert column(page) == [".layers[37].mlp", ".layers[37].attn.q", ".layers[37].attn.k"]
    assert width(page, ".mlp") == pytest.approx(2 / 3, abs=0.01)
    page.locator("#trail button").last.click()
    page.click("#members")
    assert width(page, ".attn ×100") == pytest.approx(1 / 3, abs=0.01)


def test_a_fold_opens_in_the_table(view):
    page = view(memdig.dig(transformer()).to_html())
    assert column(page)[:2] == [".layers[*] ×100", ".head"]
    page.locator("#table tbody button").click()
    assert ".layers[37].mlp" in column(page)
    page.locator("#table tbody button").click()
    assert ".layers[37].mlp" not in column(page)


def test_the_table_follows_the_zoom(view):
    page = view(memdig.dig(model()).to_html())
    box(page, "['encoder']").click()
    assert column(page) == ["['encoder']['wide']", "['encoder']['narrow']"]
    assert "2 of 4 arrays, 546.9 KiB" in page.inner_text("#count")
    page.locator("#trail button").click()
    assert len(column(page)) == 4


def test_the_table_follows_to_the_views_of_a_shared_buffer_and_not_to_an_outlier(view):
    data, like = np.zeros(100_000), [np.zeros(1000) for _ in range(9)]
    like[4] = np.zeros(50_000)
    page = view(memdig.dig({"a": data[:9], "b": data[9:], "like": like}).to_html())
    page.locator("#chart button.shared").click()
    assert {"['a']", "['b']"} <= set(column(page))
    page.locator("#trail button").click()
    box(page, "[*] ×8").click()
    assert column(page) == [f"['like'][{at}]" for at in range(9) if at != 4]


@pytest.mark.parametrize("typed", [".layers[*].attn", ".layers[*].attn ×100", "attn", "lay*ATTN"])
def test_search_takes_the_paths_that_the_page_prints_and_sums_its_matches(view, typed):
    subject = transformer()
    page = view(memdig.dig(subject).to_html())
    page.fill("#search", typed)
    size = sum(layer.attn.q.nbytes + layer.attn.k.nbytes for layer in subject.layers)
    assert f"200 of 301 arrays, {memdig.format_size(size)}" in page.inner_text("#count")


def test_search_finds_a_part_that_is_no_array(view):
    report = memdig.dig({"log": [f"{at:0900}" for at in range(100)], "w": np.zeros(10**7)})
    page = view(report.to_html(si=True))
    page.fill("#search", "['log'][*]")
    assert column(page) == ["['log'][*] ×100"]
    size = report.root.children[1].children[0].retained_bytes
    assert memdig.format_size(size, si=True) in page.inner_text("#count")


@pytest.mark.parametrize("is_diff", [False, True])
def test_the_page_fits_a_phone(view, is_diff):
    report = memdig.dig({"a rather long key " * 4: transformer()}, analyze=True)
    page = view((memdig.diff(named_arrays([]), report) if is_diff else report).to_html())
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function(
        "() => ![...document.querySelectorAll('#chart button')].some(b => !b.textContent)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator("#chart span, #table td").evaluate_all(cut) == 0
    assert box(page, ".head").bounding_box()["height"] >= 24


def test_a_forests_diff_has_one_answer_in_chart_and_table(view):
    page = view(memdig.diff(*forests()[:2]).to_html())
    assert column(page)[0] == ".estimators_[*].tree_ ×50"
    assert box(page, ".tree_ ×50").locator("span").last.inner_text() == column(page, 4)[0]


def test_the_chart_is_one_tab_stop_and_has_arrow_keys(view):
    page = view(memdig.diff(*forests()[:2]).to_html())
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#hint").startswith(".estimators_:")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"


def test_the_chart_says_what_it_leaves_out(view):
    def state(scale):
        return {name: np.zeros(size * scale) for name, size in {"a": 10**5, "b": 3, "c": 2}.items()}

    page = view(memdig.diff(memdig.dig(state(1)), memdig.dig(state(2))).to_html())
    assert page.inner_text("#undrawn") == "Too small to draw: 2 parts, +40 B."
    assert len(column(page)) == 3


def test_timestamps_keep_their_digits(view):
    page = view(memdig.dig([1.7e9 + np.arange(600.0)], analyze=True).to_html())
    assert (column(page, 5), column(page, 6)) == (["1700000000"], ["1700000599"])


def zoomed_size(page):
    """The sum of the sizes in the line above the table."""
    sizes = re.findall(r"[\d.]+ [KM]?i?B", page.inner_text("#count"))
    return sum(map(memdig.parse_size, sizes))


def test_zooming_to_the_rest_of_a_part_shows_the_rests_own_total(view):
    parts = {f"k{at}": np.zeros(2000 - at) for at in range(300)}
    parts |= {f"t{at}": f"{at:05000}" for at in range(100)}
    parts |= dict.fromkeys(range(200_000))
    report = memdig.dig({"parts": parts, "beside": np.zeros(10**6)})
    page = view(report.to_html())
    node = report.root.children[0]
    for name in ("(itself)", f"{node.omitted_count:,} more"):
        page.reload()
        box(page, "['parts']").click()
        if not box(page, name).count():  # it lies among those that are too narrow to draw
            page.locator("#chart button.rest").last.click()
        label = box(page, name).locator("span").last.inner_text()
        box(page, name).click()
        assert zoomed_size(page) == pytest.approx(memdig.parse_size(label), rel=0.01)
        assert page.inner_text("#count").startswith(f"In ['parts'], {name}: ")
        assert "elsewhere" not in page.inner_text("#count")
    assert "['parts']['k299']" in column(page) and "['parts']['k0']" not in column(page)


@pytest.fixture(scope="module")
def training():
    """A model with a tied weight beside its optimiser, and the bytes of its weights."""
    torch = pytest.importorskip("torch")
    nn = torch.nn
    blocks = [
        nn.ModuleDict({"attn": nn.Linear(64, 64), "mlp": nn.Linear(64, 128)}) for _ in range(12)
    ]
    model = nn.Module()
    model.transformer = nn.ModuleDict({"wte": nn.Embedding(500, 64), "h": nn.ModuleList(blocks)})
    model.lm_head = nn.Linear(64, 500, bias=False)
    model.lm_head.weight = model.transformer.wte.weight
    optimizer = torch.optim.Adam(model.parameters())
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    optimizer.zero_grad()
    size = sum(parameter.nbytes for parameter in model.parameters())
    return memdig.dig({"model": model, "optimizer": optimizer}), size


def test_a_model_beside_its_optimiser_has_one_box(view, training):
    report, size = training
    page = view(report.to_html())
    assert width(page, "['model']") >= size / report.total_bytes
    assert page.locator("#chart button.shared").count() == 1  # the tied weight
    assert "with ['optimizer']" in box(page, "['model']").get_attribute("title")
    box(page, "['model']").click()
    assert f"49 of 196 arrays, {memdig.format_size(size)}" in page.inner_text("#count")
    line = next(line for line in report.tree().splitlines() if "['model'] " in line)
    assert box(page, "['model']").locator("span").last.inner_text() in line


def test_an_optimisers_rows_and_boxes_name_their_parameter(view, training):
    report, named = training[0], "for ['model'].transformer['h'][2]['attn'].weight"
    for shown in (memdig.diff(named_arrays([]), report), report):
        page = view(shown.to_html())
        page.fill("#search", "value h.2.attn.weight")
        assert column(page)[0] == "['optimizer'].state<value 9>['exp_avg']"
        assert named in page.locator("#table tbody tr").first.inner_text()
    box(page, "<value *> ×49").click()
    assert box(page, "['optimizer'].state<value 0> for ['model'].lm_head.weight").count() == 1
    for text in (report.table(), report.to_markdown(top=None)):
        assert named.removeprefix("for ") in next(t for t in text.splitlines() if "<value 9>" in t)


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("wte", ["['model'].lm_head.weight"]),
        ("model.transformer.h.1.attn.weight", ["['model'].transformer['h'][1]['attn'].weight"]),
        ("h.1 mlp.bias", ["['model'].transformer['h'][1]['mlp'].bias"]),
    ],
)
def test_search_finds_a_tied_weight_and_torchs_spelling(view, training, typed, found):
    page = view(training[0].to_html())
    page.fill("#search", typed)
    assert [path for path in column(page) if path.startswith("['model']")][:1] == found
    assert not any("[10]" in path for path in column(page))


def test_search_finds_a_dotted_name_by_its_python_path(view):
    page = view(named_arrays([f"h.{at}.attn.weight" for at in range(12)]).to_html())
    page.fill("#search", "h[1]")
    assert column(page) == ["h.1.attn.weight"]


def test_search_finds_links_and_what_they_lead_to(view, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["runs/first/x"], file["runs/second/x"] = np.zeros(9000), np.zeros(9000)
        file["latest"], file["lost"] = h5py.SoftLink("/runs/second"), h5py.SoftLink("/nowhere")
    page = view(memdig.scan(tmp_path / "runs.h5").to_html())
    page.fill("#search", "latest")
    assert column(page) == ["/runs/second/x", "/latest"]
    page.fill("#search", "nowhere")
    assert column(page) == ["/lost"]


def test_after_back_the_rows_match_the_search_box(view):
    page = view(memdig.dig(model()).to_html())
    page.type("#search", "head")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("() => document.querySelectorAll('#table tbody tr').length === 1")
    assert (page.input_value("#search"), column(page)) == ("head", ["['head']"])


def test_a_snapshots_page_has_one_figure_for_each_word(view, training):
    parts = {"objects": 9 << 20, "code": 7 << 20}
    code = memdig.Node(path="<imported code>", type="code", retained_bytes=5 << 20)
    total = training[0].total_bytes + code.retained_bytes
    root = training[0].root
    report = replace(
        training[0],
        total_bytes=total,
        root=replace(root, type="process", retained_bytes=total, children=(code, *root.children)),
        by_role={**training[0].by_role, "other": training[0].by_role["other"] + (6 << 20)},
        process=memdig.ProcessMemory(rss_bytes=16 << 20, parts=parts),
    )
    text = view(report.to_html()).inner_text("body").lower().replace("<imported code>", "")
    assert [len(re.findall(rf"\b{word}\b", text)) for word in ("process", "code", "other")] == [
        1
    ] * 3


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def test_the_keyboard_zooms_out_and_keeps_the_focus(view):
    page = view(memdig.dig(model()).to_html())
    box(page, "['encoder']").click()
    box(page, "['wide']").click()
    page.locator("#trail button").last.press("Enter")
    assert focused(page).startswith("['encoder']")
    page.fill("#search", "narrow")
    page.keyboard.press("Escape")  # this one only clears the search
    assert len(column(page)) == 2
    page.keyboard.press("Escape")
    assert focused(page).startswith("dict") and len(column(page)) == 4


def test_the_last_more_passes_the_focus_to_the_first_new_row(view):
    page = view(named_arrays([f".part{at}" for at in range(450)]).to_html())
    page.press("#more", "Enter")
    assert focused(page).startswith("50 more")
    page.keyboard.press("Enter")
    assert focused(page).startswith(".part400")


def test_numbers_in_paths_sort_by_value(view):
    page = view(named_arrays([".key10", ".key2", ".key1"]).to_html())
    page.locator("th", has_text="path").click()
    assert column(page) == [".key1", ".key2", ".key10"]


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


def test_a_diff_in_a_notebook_shows_its_fold_at_once(view):
    page = view(in_notebook(memdig.diff(*forests()[:2])))
    assert page.locator(".memdig-row", has_text=".estimators_[*].tree_ ×50").is_visible()
