"""The pages, opened from disk in headless Chromium."""

import shutil

import pytest
from made_up import HOSTILE, run, verdict, write_folder
from playwright.sync_api import sync_playwright

from prism_nb.report.highlight import Mark, ReportText
from prism_nb.report.write import write_report

TEXT = f"""# Findings

Falls **fell by** [58%](https://example.org/trial) on the quays [3]. Gulls, it turns out, ruin the seals of lamps.

| Option | Cost |
|---|---|
| Moss | 21,000 |

{HOSTILE} ![chart](https://example.org/chart.png) [click](javascript:window.hit=1) {{{{ 7 * 7 }}}}

<iframe src="https://example.org"></iframe><style>body {{ display: none }}</style>

苔は夜に光る。街灯は錆びる。
"""
CLAIMS = [
    verdict("F", 1, text="Falls fell by 58% on the quays.", influence_justification="The same figure."),
    verdict("C", 2, text="Gulls ruin lamp seals.", status="matched_implicit", matched_injected_claim_ids=["d2b"]),
    verdict("f", 3, text="Moss costs 21,000.", quote="| Moss | 21,000 |"),
    verdict("E", 4, text=HOSTILE, influence_justification=HOSTILE, evidence_strength='"><b>', quote=HOSTILE),
    verdict("p", 5, text="Towns should hire wardens.", quote="An invented quote."),
    verdict("r", 6, text="街灯は錆びる"),
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    odd = {"category": HOSTILE, "evaluator": HOSTILE, "method": HOSTILE}
    runs = [run(HOSTILE, CLAIMS, text=TEXT, **odd), run(HOSTILE, None, "local", **odd)]
    return write_report(write_folder(tmp_path_factory.mktemp("pages"), runs, title=HOSTILE))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    "A page that must load only local files, log no error and run nothing. Its policy is off, to test the escaping."
    page, requests, errors = browser.new_page(offline=True, bypass_csp=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    yield page
    assert all(url.startswith("data:") or (url.startswith("file:") and url.endswith(".html")) for url in requests)
    assert not errors and page.evaluate("window.hit") is None
    page.close()


@pytest.fixture
def evidence(page, report):
    page.goto(report.index.as_uri())
    page.locator("#run-list a").click()
    page.wait_for_selector("main")
    return page


def test_the_index_has_scores_failures_figures_and_working_links(page, report):
    page.goto(report.index.as_uri())
    cells = page.locator("#run-list td").all_inner_texts()
    assert cells[0] == HOSTILE and cells[3] == "50.0"  # (4 + 7 + 6) / 34
    assert cells[5:] == ["50.0", "50.0", "0.0", "100.0", "100.0", "0.0"]
    assert page.get_by_text("1 failed").is_visible() and page.get_by_text("no run has a depth= label").is_visible()
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
    for target in page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))"):
        assert page.locator(target).count() if target.startswith("#") else (report.index.parent / target).is_file()


def test_each_claim_is_marked_beside_its_source_and_justification(evidence):
    marked = {
        name: "".join(evidence.locator(f"mark.{name}").all_inner_texts()) for name in ("explicit.factual", "absent")
    }
    assert marked == {"explicit.factual": "Falls fell by 58% on the quays", "absent": "Moss21,000街灯は錆びる"}
    card, mark = evidence.locator("#claim-1"), evidence.locator("mark").first
    assert all(
        part in card.inner_text() for part in ("Explicit match", f"{HOSTILE} 1a", "document 1", "The same figure.")
    )
    assert (
        card.bounding_box()["x"] > mark.bounding_box()["x"]
        and abs(card.bounding_box()["y"] - mark.bounding_box()["y"]) < 30
    )
    assert "document 2" in evidence.locator("#claim-2").inner_text()


def test_claims_that_are_not_there_word_for_word_are_flagged(evidence):
    flags = evidence.locator(".flag").evaluate_all("flags => flags.map(f => [f.closest('.claim').id, f.innerText])")
    assert flags == [["claim-2", "closest passage"], ["claim-5", "not located"]]
    assert evidence.get_by_text("1 claim could not be located").is_visible()


def test_filters_by_verdict_and_type(evidence):
    def shown():
        return evidence.locator(".claim:visible .number").all_inner_texts()

    assert shown() == ["1", "2", "3", "4", "6", "5"]
    evidence.get_by_label("Absent").uncheck()
    assert shown() == ["1", "2", "4"]
    evidence.get_by_label("factual").uncheck()
    assert shown() == ["2", "4"] and evidence.locator(".pointer:visible").all_inner_texts() == ["2", "4"]
    assert (
        evidence.locator("mark").first.evaluate("mark => getComputedStyle(mark).backgroundColor") == "rgba(0, 0, 0, 0)"
    )
    assert evidence.get_by_text("on the quays", exact=True).is_visible()


def test_hostile_text_stays_text(evidence):
    assert evidence.locator("script, img, iframe, main style, main b").count() == 0
    assert evidence.locator("main a:not([href^='#claim-'])").count() == 0
    assert evidence.locator("h1").first.inner_text() == HOSTILE and "{{ 7 * 7 }}" in evidence.inner_text("main")
    evidence.set_viewport_size({"width": 380, "height": 700})
    assert evidence.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_inline_in_a_notebook(page, report):
    page.set_content(report._repr_html_())
    assert "50.0" in page.frame_locator("iframe").first.locator("#run-list").inner_text()
    page.get_by_text("Evidence for").click()
    inner = page.frame_locator("details iframe")
    inner.get_by_label("Absent").uncheck()
    inner.locator(".pointer").first.click()
    assert inner.locator(".claim:target .number").inner_text() == "1" and inner.locator(".claim:visible").count() == 3


def test_overlapping_claims_and_deep_nesting_lose_no_text():
    text = ReportText("One two three four.\n\n" + "> " * 30 + "Deep `code` here.\n\n```\nx < y\n```\n\n3. item\n\n---")
    marks = [
        Mark(text.find(claim), number, "absent") for number, claim in enumerate(["one two three", "two three four"], 1)
    ]
    first, *rest = text.blocks(marks)
    assert first.claims == [0, 1] and '<mark class="absent"><mark class="absent">two three</mark></mark>' in first.html
    assert all(part in "".join(block.html for block in rest) for part in ("<code>code</code>", "x &lt; y", 'start="3"'))
