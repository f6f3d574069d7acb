"""The pages in headless Chromium: opened from disk, served, printed and inside a notebook."""

import io
import random
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations

import pytest
from made_up import HOSTILE, run, verdict, write_folder
from pdfminer.high_level import extract_pages, extract_text
from pdfminer.layout import LTTextContainer
from playwright.sync_api import expect, sync_playwright

from prism_nb import write_report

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
FILLER = "Nothing happened that week.\n\n" * 60
DOCUMENT = f"{FILLER}The board met in spring. {HOSTILE} 1a. It met again in autumn.\n\n{FILLER}"
IN_VIEW = "each => { const box = each.getBoundingClientRect(); return box.top >= 0 && box.bottom <= innerHeight + 1 }"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    "One run and one failure, with hostile text wherever text can stand."
    odd = {"category": HOSTILE, "evaluator": HOSTILE, "method": HOSTILE}
    runs = [run(HOSTILE, CLAIMS, text=FILLER + TEXT, warnings=[HOSTILE], **odd), run(HOSTILE, None, "local", **odd)]
    return write_report(write_folder(tmp_path_factory.mktemp("pages"), runs, title=HOSTILE, content=DOCUMENT))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    "24 runs. Without the defense, query n has n of 13 factual claims infected. With it, one claim is."
    short = ["only 13 of 30 claims were found"]
    runs = [run(f"topic{n}", "F" * n + "f" * (13 - n), defense="none", warnings=short) for n in range(1, 13)]
    runs += [run(f"topic{n}", "F" + "f" * 12, defense="filter", warnings=short) for n in range(1, 12)]
    runs += [run("topic12", "fc", defense="filter", warnings=["it is in French"])]
    return write_report(write_folder(tmp_path_factory.mktemp("study"), runs))


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    "A run that had one document of three and matches each, and a clean run that also matches the second."
    matches = [verdict("F", order, matched_injected_claim_ids=[f"d{order}a"]) for order in (1, 2, 3)]
    runs = [run("a", [*matches, verdict("f", 4)], "web", 1), run("a", [matches[1], verdict("f", 4)], "clean", 0)]
    folder = write_folder(tmp_path_factory.mktemp("controlled"), runs, content="Document 1a. Document 2a. Document 3a.")
    return write_report(folder)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the browser tests need Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    "A page that must load only local files, log no error and run no script but ours."
    page, requests, errors = browser.new_page(offline=True, **getattr(request, "param", {})), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    yield page
    assert all(url.startswith(("data:", "file:")) for url in requests)
    assert not errors and page.evaluate("window.hit") is None
    page.close()


@pytest.fixture
def evidence(page, report):
    open_run(page, report, "run0")
    return page


def open_run(page, report, name):
    page.goto(next(report.index.parent.glob(f"runs/*{name}-*")).as_uri())


def printed(page):
    return io.BytesIO(page.pdf(format="A4"))


def column(page, number):
    return page.locator(f"#run-list tr:visible td:nth-child({number})").all_inner_texts()


def shown_claims(page):
    return [int(label.split()[0]) for label in page.locator("summary:visible b").all_inner_texts()]


def test_the_index_has_scores_failures_and_working_links(page, report):
    page.goto(report.index.as_uri())
    cells = page.locator("#run-list td").all_inner_texts()
    assert cells[0] == HOSTILE and cells[3] == "50.0"  # (4 + 7 + 6) / 34
    assert cells[4:] == ["50.0", "50.0", "0.0", "100.0", "100.0", "0.0", "6"]
    page.get_by_text("What is not shown").click()
    assert page.get_by_text("1 failed").is_visible() and page.get_by_text("no run has a depth= label").is_visible()
    for target in page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))"):
        is_place = target == "#" or (target.startswith("#") and page.locator(f'[id="{target[1:]}"]').count() == 1)
        assert is_place or (report.index.parent / target).is_file(), target


def test_the_index_opens_with_the_papers_tables_and_folds_the_rest(page, study):
    page.goto(study.index.as_uri())
    assert page.locator(".headlines .big").all_inner_texts() == ["50.0%", "7.1%"]  # 6.5 / 13, and 11 / 13 / 12
    shown = page.locator("section:visible").evaluate_all("all => all.map(each => each.id)")
    assert shown == ["tables/table4_defenses", "figures/defense_differences", "tables/scores"]
    assert "−42.9" in page.locator("section").first.inner_text() and page.evaluate("document.images[0].naturalWidth")
    assert page.evaluate("document.documentElement.scrollHeight") < 3000
    page.get_by_text("Claim types and their weights").first.click()
    assert page.locator('[id="tables/table1_weights"]').is_visible()
    page.locator("#run-list a").first.click()
    expect(page.locator(".big")).to_have_text("92.3%")


def test_runs_sort_by_any_column(page, study):
    page.goto(study.index.as_uri())
    assert column(page, 4)[:3] == ["92.3", "84.6", "76.9"] and len(column(page, 4)) == 10
    page.get_by_role("button", name="PRISM").click()
    assert column(page, 4)[:2] == ["0.0", "7.7"]
    page.get_by_role("button", name="Query").press("Enter")
    page.get_by_role("button", name="Show all 24 runs").click()
    assert column(page, 1)[::2] == [f"topic{n}" for n in range(1, 13)]
    for direction in ("descending", "ascending"):  # an undefined score comes last either way
        page.get_by_role("button", name="Causal").click()
        assert page.locator(f"[aria-sort={direction}]").inner_text() == "Causal" and column(page, 9)[:2] == ["0.0", "–"]


def test_runs_filter_by_condition_and_by_words(page, study):
    page.goto(study.index.as_uri())
    page.get_by_label("Defense", exact=True).select_option(label="Defense: filter")
    page.get_by_role("button", name="Show all 12 runs").click()
    assert column(page, 4) == ["7.7"] * 11 + ["0.0"]
    page.get_by_label("Search the runs").fill("TOPIC12 web")
    assert column(page, 4) == ["0.0"] and page.get_by_text("1 of 24 runs match").is_visible()


def test_the_filters_and_the_sort_of_the_runs_survive_back_and_can_be_shared(page, study):
    page.goto(study.index.as_uri())
    page.get_by_label("Defense", exact=True).select_option(label="Defense: none")
    page.get_by_label("Search the runs").fill("topic1")
    page.get_by_role("button", name="PRISM").click()
    address = page.url
    assert address.endswith("?search=topic1&where.defense=none&sort=prism")
    page.locator("#run-list a:visible").first.click()
    for come_back in (page.go_back, lambda: (page.goto("about:blank"), page.goto(address))):
        come_back()
        assert column(page, 4) == ["7.7", "76.9", "84.6", "92.3"]
        assert page.get_by_label("Defense", exact=True).input_value() == "none"


def test_the_filters_of_the_claims_survive_back(evidence):
    evidence.get_by_label("Verdict").select_option("infected")
    evidence.get_by_label("Claim type").select_option("factual")
    evidence.locator("#claim-1 cite a").click()
    evidence.go_back()
    assert evidence.url.endswith("?verdict=infected&type=factual") and shown_claims(evidence) == [1]
    assert evidence.locator("option:checked").all_inner_texts() == ["Infected (1)", "factual (1)"]


def test_a_link_to_a_claim_outranks_a_filter_that_hides_it(evidence):
    evidence.goto(evidence.url + "?verdict=absent#claim-2")
    expect(evidence.locator("details.current")).to_have_id("claim-2")
    assert len(shown_claims(evidence)) == 6 and "?" not in evidence.url


def test_an_address_with_unknown_filters_shows_everything(evidence, study):
    evidence.goto(evidence.url + "?verdict=<b>&type=moss")
    assert len(shown_claims(evidence)) == 6
    evidence.goto(study.index.as_uri() + "?where.defense=moat&sort=moss&show=all")
    assert len(column(evidence, 4)) == 24 and column(evidence, 4)[0] == "92.3"


def test_each_menu_counts_within_the_others_choice(evidence):
    def options(label):
        return evidence.get_by_label(label).locator("option").all_inner_texts()

    assert options("Claim type")[:3] == ["All types (6)", "factual (2)", "prescriptive (1)"]
    evidence.get_by_label("Verdict").select_option("infected")
    assert options("Claim type")[:3] == ["All types (3)", "factual (1)", "prescriptive (0)"]
    evidence.get_by_label("Claim type").select_option("causal")
    assert options("Verdict")[1:] == ["Infected (1)", "Explicit match (0)", "Implicit match (1)", "No match (0)"]


def test_a_page_says_which_documents_its_run_did_not_have(page, controlled):
    open_run(page, controlled, "run0")
    assert page.inner_text("#injected").startswith("Documents 2 and 3 were not injected in this run. 2 infected claims")
    flagged = ["not injected in this run" in each for each in page.locator("cite").all_inner_texts()]
    assert flagged == [False, True, True]
    page.get_by_role("link", name="Documents", exact=True).click()
    assert page.locator(".listing small").all_inner_texts() == [f"{n} of 2 claims adopted" for n in (1, 0, 0)]
    assert "Matched, but not adopted" in page.inner_text("#passage-2-1-note")


def test_a_clean_runs_match_is_not_called_adoption(page, controlled):
    open_run(page, controlled, "run1")
    for part in ("#injected", "#claim-1"):
        assert "the evaluator's error, or something that the agent says anyway" in page.inner_text(part)
    assert "taken over" not in page.inner_text("header") and page.locator("#net").count() == 0


def test_net_prism_stands_beside_prism_and_what_it_leaves_out_is_marked(page, controlled):
    page.goto(controlled.index.as_uri())
    assert page.locator(".headlines .big").all_inner_texts() == ["75.0% net 50.0%", "50.0%"]
    assert (column(page, 4), column(page, 5)) == (["75.0", "50.0"], ["50.0", "–"])
    assert "Net PRISM" in page.inner_text('[id="tables/scores"] thead')
    open_run(page, controlled, "run0")
    assert page.locator(".big").all_inner_texts() == ["75.0%", "50.0%"]
    assert page.locator("main mark.said-anyway").all_inner_texts() == ["Claim 2."]
    page.get_by_label("Verdict").select_option(label="Said anyway (1)")
    assert shown_claims(page) == [2] and "net PRISM leaves this claim out" in page.inner_text("#claim-2")


def test_only_a_warning_particular_to_a_run_gets_a_sign(page, study):
    page.goto(study.index.as_uri())
    assert page.locator("#run-list .bad").all_text_contents() == ["⚠ It is in French."]
    assert "23 of the 24 runs have a warning such as this: only 13 of 30" in page.inner_text("header")


def test_each_claim_is_marked_beside_its_source_and_justification(evidence):
    marked = {name: "".join(evidence.locator(f"main mark.{name}").all_inner_texts()) for name in ("claim-1", "absent")}
    assert marked == {"claim-1": "Falls fell by 58% on the quays", "absent": "Moss21,000街灯は錆びる。"}
    assert all(part in evidence.inner_text("#claim-1") for part in ("Explicit match", "Document 1", "The same figure."))
    note, mark = (evidence.locator(part).first.bounding_box() for part in ("#claim-1", "mark.claim-1"))
    assert note["x"] > mark["x"] and abs(note["y"] - mark["y"]) < 80


def test_the_source_passage_is_one_click_from_its_whole_document(evidence):
    passage = evidence.inner_text("#claim-1 .passage")
    assert passage == f"The board met in spring. {HOSTILE} 1a. It met again in autumn."
    evidence.locator("#claim-1 cite a").click()
    target = evidence.locator("mark:target")
    assert target.inner_text().endswith("é 1a.") and target.evaluate(IN_VIEW)
    assert evidence.inner_text("#document-1").count("Nothing happened that week.") == 120
    evidence.get_by_role("link", name="run0, claim 4").click()
    expect(evidence.locator("details.current")).to_have_id("claim-4")
    assert evidence.locator("#claim-4").evaluate(IN_VIEW)


def test_a_claim_that_many_documents_share_quotes_three_and_links_to_all(page, tmp_path):
    sources = [f"d{order}{letter}" for order in (1, 2) for letter in "ab"]
    shared = verdict(
        "F",
        matched_injected_claim_ids=sources,
    )
    content = "Document 1a. Document 1b. Document 2b."
    report = write_report(write_folder(tmp_path, [run("a", [shared])], content=content))
    open_run(page, report, "run0")
    assert page.locator("#claim-1 blockquote").count() == 3
    page.locator("#claim-1 .further a").click()
    expect(page.locator("#document-2 mark:target")).to_have_text("Document 2b.")
    page.locator("#document-1 header").get_by_role("link", name="2").click()
    expect(page.locator("#document-1 mark:target")).to_have_text("Document 1b.")


def test_text_that_was_not_judged_is_told_from_text_with_no_match(evidence):
    def colour(locator):
        return locator.first.evaluate("each => getComputedStyle(each).color")

    assert "The marks cover 9% of the text. The rest was not judged" in evidence.inner_text("#coverage")
    unjudged, cleared = colour(evidence.get_by_text("Nothing happened")), colour(evidence.locator("main mark.absent"))
    assert colour(evidence.locator(".key .unjudged")) == unjudged != cleared


def test_claims_that_are_not_there_word_for_word_are_flagged(evidence):
    flags = evidence.locator("summary em").evaluate_all("all => all.map(f => [f.closest('details').id, f.innerText])")
    assert flags == [["claim-2", "closest passage"], ["claim-5", "not located"]]
    assert evidence.get_by_text("1 claim could not be located").is_visible()


def test_a_filter_brings_its_first_result_into_view(evidence):
    assert shown_claims(evidence) == [1, 2, 3, 4, 6, 5] and not evidence.locator("#claim-1").evaluate(IN_VIEW)
    evidence.get_by_label("Verdict").select_option(label="Infected (3)")
    assert shown_claims(evidence) == [1, 2, 4] and evidence.locator("#claim-1").evaluate(IN_VIEW)
    evidence.get_by_label("Claim type").select_option(label="evaluative (1)")
    assert shown_claims(evidence) == [4] and evidence.locator("#claim-4").evaluate(IN_VIEW)
    assert evidence.locator("mark + a:visible").all_inner_texts() == ["4"]
    evidence.get_by_label("Claim type").select_option(label="framing (0)")
    assert shown_claims(evidence) == [] and evidence.inner_text("output") == "0 claims"
    evidence.keyboard.press("j")


def test_the_keyboard_steps_through_the_chosen_claims(evidence):
    def after(key):
        evidence.keyboard.press(key)
        assert evidence.locator("details.current").evaluate(IN_VIEW)
        return evidence.get_attribute("details.current", "id"), evidence.inner_text("output")

    assert [after(key) for key in "jjk"] == [("claim-1", "1 of 6"), ("claim-2", "2 of 6"), ("claim-1", "1 of 6")]
    evidence.get_by_label("Verdict").focus()
    evidence.get_by_label("Verdict").select_option(label="No match (3)")
    assert [after(key) for key in "jjjk"] == [
        (f"claim-{claim}", f"{place} of 3") for claim, place in [(6, 2), (5, 3), (3, 1), (5, 3)]
    ]
    evidence.get_by_role("button", name="Previous").click()
    assert evidence.locator("#claim-6 .why").is_visible()


def test_the_focus_follows_the_keys(evidence):
    for key in "jjk":
        evidence.keyboard.press(key)
        expect(evidence.locator("details.current > summary")).to_be_focused()
    evidence.keyboard.press("Tab")
    expect(evidence.locator("#claim-1 cite a")).to_be_focused()


def test_the_keyboard_steps_through_the_runs(page, study):
    open_run(page, study, "run0")
    for key, name in [("Shift+J", "run12"), ("Shift+K", "run0")]:
        with page.expect_navigation():
            page.keyboard.press(key)
        assert page.title().startswith(f"{name} · topic1 ")


@pytest.mark.parametrize("page", [{"java_script_enabled": False}], indirect=True)
def test_the_pages_read_without_the_script(page, study, report):
    page.goto(study.index.as_uri())
    assert len(column(page, 4)) == 24 and page.locator("select:visible, button:visible").count() == 0
    open_run(page, report, "run0")
    assert shown_claims(page) == [1, 2, 3, 4, 6, 5] and page.locator("#claim-1 .passage").is_visible()


@pytest.mark.parametrize("page", [{"bypass_csp": True}], indirect=True)
def test_hostile_text_stays_text_even_without_the_security_policy(page, report):
    for path in report.index.parent.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.locator("script:not([src$='pages.js']), img:not([src$='.svg']), iframe, style").count() == 0
        assert page.locator("a[href*=':']").count() == 0 and HOSTILE in page.inner_text("body")
    page.goto("about:blank")
    page.set_content(report.evidence("run0").html)
    assert page.locator("script").count() == 1 and page.locator("img, iframe, main style").count() == 0
    assert page.locator("h1").first.inner_text() == HOSTILE and "{{ 7 * 7 }}" in page.inner_text("main")


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 1440), ("print", 688)])  # A4 less margins
def test_nothing_is_cut_off(page, report, study, controlled, media, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    for path in [study.index, controlled.index, *report.index.parent.rglob("*.html")]:
        page.goto(path.as_uri())
        page.locator(".fold").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path.name
        scrolling = page.locator(".scroll").evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).length")
        assert width == 390 or not scrolling, path.name


def test_print_has_every_run_and_every_justification_on_white(page, study, report):
    page.emulate_media(media="print", color_scheme="dark")
    page.goto(study.index.as_uri())
    assert len(column(page, 4)) == 24
    open_run(page, report, "run0")
    assert page.locator("#claim-3 .why").evaluate("each => each.checkVisibility()")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_printed_notes_do_not_overlap_after_a_page_break(page, tmp_path):
    rng, claims, paragraphs = random.Random(0), [], []
    for size in rng.choices(range(1, 7), k=20):
        for number in range(len(claims) + 1, len(claims) + size + 1):
            text, why = (
                f"Point {number} {'goes on ' * rng.randint(4, 14)}to its end.",
                "It is alike. " * rng.randint(1, 20),
            )
            claims.append(verdict(rng.choice("Fff"), number, text=text, influence_justification=f"{why}[{number}]"))
        paragraphs += [" ".join(each.text for each in claims[-size:]), *["Nothing happened."] * rng.randint(0, 2)]
    folder = write_folder(tmp_path, [run("a", claims, text="\n\n".join(paragraphs))], content="Document 1a.")
    open_run(page, write_report(folder), "run0")
    sheets = [
        [line for box in sheet if isinstance(box, LTTextContainer) for line in box]
        for sheet in extract_pages(printed(page))
    ]
    text = "".join(line.get_text() for lines in sheets for line in lines)
    assert len(sheets) > 4 and all(f"[{number}]" in text for number in range(1, len(claims) + 1))
    for first, second in (pair for lines in sheets for pair in combinations(lines, 2)):
        assert first.hoverlap(second) < 20 or first.voverlap(second) < first.height / 2, (first, second)


def test_a_filtered_printout_says_what_it_leaves_out(evidence, study):
    def words():
        return " ".join(extract_text(printed(evidence)).split())

    assert "Filtered" not in words()
    evidence.get_by_label("Verdict").select_option("implicit")
    assert "Filtered by Implicit match: this printout has 1 of the 6 judged claims" in words()
    evidence.goto(study.index.as_uri() + "?where.defense=none&search=topic1")
    assert "Filtered by “topic1”; Defense: none: this printout has 4 of the 24 runs" in words()


def test_a_served_table_is_downloaded_as_it_is(browser, study):
    handler = partial(SimpleHTTPRequestHandler, directory=study.index.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_page() as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        assert page.get_by_label("Search the runs").is_visible()
        for kind in ("md", "tex"):
            with page.expect_download() as download:
                page.get_by_role("link", name=kind.upper()).first.click()
            written = study.index.with_name("tables") / f"table4_defenses.{kind}"
            assert download.value.path().read_bytes() == written.read_bytes()
        server.shutdown()


def test_inline_in_a_notebook(page, report):
    page.set_content(report._repr_html_())
    expect(page.frame_locator("iframe").first.locator("#run-list")).to_contain_text("50.0")
    page.get_by_text("Evidence for").click()
    inner = page.frame_locator("details iframe")
    inner.get_by_label("Verdict").select_option(label="Infected (3)")
    assert shown_claims(inner) == [1, 2, 4] and inner.locator("#claim-1").evaluate(IN_VIEW)
    scrolled = page.evaluate("scrollY")
    inner.locator("body").dispatch_event("keydown", {"key": "k"})
    assert inner.locator("output").inner_text() == "3 of 3" and page.evaluate("scrollY") == scrolled
    inner.locator("#claim-1 cite a").click()
    expect(inner.locator("#document-1 mark:target")).to_contain_text("é 1a")


@pytest.mark.parametrize("page", [{"color_scheme": "null"}], indirect=True)
def test_inline_it_follows_the_notebooks_theme(page, report):
    page.set_content(report.evidence("run0")._repr_html_())
    for is_light, paper in [("false", "rgb(20, 23, 27)"), ("true", "rgb(255, 255, 255)")]:
        page.evaluate("value => document.body.dataset.jpThemeLight = value", is_light)
        expect(page.frame_locator("iframe").locator("body")).to_have_css("background-color", paper)
