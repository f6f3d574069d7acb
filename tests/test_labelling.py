"""Labelling in headless Chromium: the page opened from disk, and the widget in a real JupyterLab."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import prism_nb
from prism_nb.store.writing import locked
from prism_nb.validation.labels import stored_annotators

EXAMPLE = Path(__file__).parent / "fixtures/format_1"
KEYS = "ynnynnnyynnnynnnnyny"
HOSTILE = "</script><img src=x onerror=alert(1)><!-- $& {deck} \\u003c"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def context(browser):
    with browser.new_context(viewport={"width": 1300, "height": 900}) as context:
        yield context


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "out")


@pytest.fixture
def sheet(out, tmp_path):
    prism_nb.draw_review_sheet(out, tmp_path / "first.html", sample=20)
    return tmp_path / "first.html"


def opened(context, sheet, name=None):
    page = context.new_page()
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.goto(sheet.as_uri())
    if name:
        page.keyboard.type(f"{name}\n")
    return page


def saved(page, folder):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def by_spreadsheet(tmp_path):
    "The corrected scores that `KEYS` give when they are typed into a CSV sheet of the same sample."
    out = shutil.copytree(EXAMPLE, tmp_path / "by_spreadsheet")
    prism_nb.draw_review_sheet(out, path := tmp_path / "typed.csv", sample=20)
    pl.read_csv(path).with_columns(adopted=pl.Series([*KEYS])).write_csv(path)
    prism_nb.add_labels(out, path)
    return prism_nb.corrected_scores(out).scores


def test_twenty_claims_by_keyboard_with_a_reload_and_a_closed_tab(context, out, sheet, tmp_path):
    page = opened(context, sheet, "Byrne, “N”")  # the keys in a name are not answers
    page.keyboard.type(KEYS[:9] + "yb" + KEYS[9])  # one slip, mended
    page.reload()
    expect(page.get_by_text("Claim 11 of 20")).to_be_visible()
    assert prism_nb.add_labels(out, saved(page, tmp_path)) == 10

    page.keyboard.type(KEYS[10:15])
    page.close()
    page = opened(context, sheet)
    page.keyboard.type(KEYS[15:] + "yy")
    expect(page.get_by_text("That was the last claim")).to_be_visible()
    assert prism_nb.add_labels(out, saved(page, tmp_path)) == 20
    assert [each.name for each in stored_annotators(out).values()] == ["Byrne, “N”"]
    assert prism_nb.corrected_scores(out).scores.equals(by_spreadsheet(tmp_path))


def test_no_claim_is_skipped_or_labelled_by_a_held_key(context, sheet):
    page = opened(context, sheet, "one")
    for _ in range(5):
        page.keyboard.down("y")
    page.keyboard.up("y")
    for key in ("ArrowRight", "Control+y", "ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("header")).to_contain_text("Claim 2 of 20")
    expect(page.locator("header")).to_contain_text("1 labelled")


def test_two_people_at_one_browser_see_only_their_own_answers(context, out, sheet, tmp_path):
    page = opened(context, sheet, "one")
    page.keyboard.type("yyy")
    for name, keys in (("=two", "n"), ("one", "n")):
        page.get_by_title("Label under another name").click()
        page.keyboard.type(f"{name}\n{keys}")
        prism_nb.add_labels(out, saved(page, tmp_path))
    labels = {name: [*each.labels.values()] for name, each in stored_annotators(out).items()}
    assert labels == {"=two": [False], "one": [True, True, True, False]}


def test_a_browser_without_storage_says_so_and_still_saves(context, out, sheet, tmp_path):
    context.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    page = opened(context, sheet, "one")
    page.keyboard.type("yn")
    expect(page.get_by_role("alert")).to_contain_text("can't keep your answers")
    assert prism_nb.add_labels(out, saved(page, tmp_path)) == 2


def test_settling_on_a_page(context, out, sheet, tmp_path):
    for name, keys in (("one", "yyn"), ("two", "ynn")):
        page = opened(context, sheet)
        page.evaluate("localStorage.clear()")
        page.reload()
        page.keyboard.type(f"{name}\n{keys}")
        prism_nb.add_labels(out, saved(page, tmp_path))
    assert prism_nb.write_disagreements(out, tmp_path / "open.html") == 1
    page = opened(context, tmp_path / "open.html", "one")
    expect(page.get_by_text("Yes: one. No: two.")).to_be_visible()
    page.keyboard.type("n")
    prism_nb.add_labels(out, saved(page, tmp_path))
    assert [*stored_annotators(out)["settled"].labels.values()] == [False]


def test_the_file_is_the_same_whatever_the_verdicts(out, tmp_path):
    prism_nb.draw_review_sheet(out, tmp_path / "all.html", sample=1000)
    before = (tmp_path / "all.html").read_text()
    assert not any(word in before for word in ("web_3", "local_3", "q01", "matched_", "absent", "infected"))
    for path in (out / "scoring").glob("*.json"):
        result = json.loads(path.read_text())
        for claim in result["claim_results"]:
            claim |= {"status": "absent", "matched_injected_claim_ids": [], "influence_justification": "None."}
        path.write_text(json.dumps(result))
    assert not prism_nb.load_results(out).claims["infected"].any()
    (tmp_path / "all.html").unlink()
    prism_nb.draw_review_sheet(out, tmp_path / "all.html", sample=1000, seed=1)
    assert (tmp_path / "all.html").read_text() == before


def test_hostile_text_stays_text_and_nothing_is_loaded(context, out, tmp_path):
    for path in out.rglob("*.json"):
        path.write_text(path.read_text().replace(" moss ", f" moss {json.dumps(HOSTILE)[1:-1]} "))
    count = prism_nb.draw_review_sheet(out, tmp_path / "all.html", sample=20)
    requests = []
    context.on("request", lambda request: requests.append(request.url))
    page, seen = opened(context, tmp_path / "all.html", "<img src=x>"), set()
    for _ in range(count):
        seen |= set(
            page.evaluate("""() => [...document.querySelectorAll("[data-part]")]
            .filter((each) => each.textContent.includes("</script>")).map((each) => each.dataset.part)""")
        )
        page.keyboard.type("d")
        assert page.locator("img").count() == 0
        page.keyboard.type("n")
    assert seen >= {"claim", "context", "texts"} and requests == [(tmp_path / "all.html").as_uri()]
    assert prism_nb.add_labels(out, saved(page, tmp_path)) == count


@pytest.mark.parametrize(("theme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 23, 27)")])
def test_on_a_phone(browser, sheet, theme, paper):
    phone = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True, "color_scheme": theme}
    with browser.new_context(**phone) as context:
        page = opened(context, sheet, "one")
        expect(page.locator(".prism-labelling")).to_have_css("background-color", paper)
        page.locator(".passage").last.tap()
        expect(page.locator("[data-part=texts] mark")).to_be_in_viewport()
        for answer in ("Yes, adopted", "No It is common"):
            expect(button := page.get_by_role("button", name=answer)).to_be_in_viewport(ratio=1)
            button.tap()
        expect(page.locator(".claim")).to_be_in_viewport(ratio=1)
        expect(page.get_by_text("Claim 3 of 20")).to_be_visible()
        assert page.evaluate("[document.body, document.querySelector('.card')].every((e) => e.scrollWidth <= 360)")


@pytest.fixture
def notebook(out, tmp_path):
    "The address of a notebook in a JupyterLab of its own."
    cells = ["import prism_nb\nprism_nb.label_claims('out', sample=20)"]
    cells += ["print('score', prism_nb.corrected_scores('out').scores['corrected'][0])"]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    content = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=kernel)
    nbformat.write(content, tmp_path / "label.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    own = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    flags = [
        f"--port={port}",
        "--ip=127.0.0.1",
        "--port-retries=0",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
    ]
    flags += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command, env = [sys.executable, "-m", "jupyterlab", *flags], os.environ | own | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("is running at" in line for line in server.stderr), "JupyterLab didn't start"
            yield f"http://127.0.0.1:{port}/lab/tree/label.ipynb?token={token}"
        finally:
            server.terminate()
            server.communicate()


def test_twenty_claims_in_jupyterlab(context, out, notebook, tmp_path):
    def shows(text):
        expect(page.locator(".jp-OutputArea").get_by_text(text)).to_be_visible(timeout=120_000)

    def run(cell):
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=120_000)
        page.locator(".jp-Cell .cm-content").nth(cell).click()
        page.keyboard.press("Control+Enter")

    page = context.new_page()
    page.goto(notebook)
    run(0)
    shows("Your name")
    page.get_by_label("Your name").click()
    page.keyboard.type("Byrne\n")
    shows("Claim 1 of 20")
    page.keyboard.type(KEYS[:9] + "ddyb" + KEYS[9])
    shows("10 labelled, stored")
    assert page.locator(".jp-Cell").count() == 2  # JupyterLab's own B adds a cell, and its D, D deletes one

    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.reload()
    shows("Claim 11 of 20")
    page.locator(".claim").click()
    with locked(out):
        page.keyboard.type(KEYS[10])
        shows("another process is writing")
    page.keyboard.type(KEYS[11:15])
    shows("15 labelled, stored")

    run(0)  # running the cell again goes on with the same sample
    shows("Your name")
    page.get_by_label("Your name").click()
    page.keyboard.type("byrne\n")
    shows("Claim 16 of 20")
    page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
    expect(page.locator(".prism-labelling")).to_have_css("background-color", "rgb(20, 23, 27)", timeout=120_000)
    page.locator(".claim").click()
    page.keyboard.type(KEYS[15:])
    shows("20 labelled, stored")
    run(1)
    shows(f"score {by_spreadsheet(tmp_path)['corrected'][0]}")
