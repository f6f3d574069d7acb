"""The manual's examples run, and the manual matches the product."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import manual_api
import manual_examples
import pytest
from printed import alike

from prism_nb.cli.flags import COMMANDS, parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines if line.strip()]


@pytest.mark.parametrize("page", manual_examples.PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_the_page_shows(page):
    shown = page.read_text()
    with manual_examples.recorded(manual_examples.read_recording()):
        printed = manual_examples.with_real_outputs(shown)
    if not alike(shown, printed):
        assert printed == shown, "if the change is meant, run `make manual`"


def test_the_api_reference_is_current():
    assert manual_api.PAGE.read_text() == manual_api.reference(), "run `make manual`"


def test_the_demo_with_the_real_models_gives_the_scores_in_the_readme(tmp_path):
    """On another CPU a verdict near a threshold may fall the other way. One of 30 moves PRISM by up to 5 points."""
    recipe = subprocess.check_output(["make", "-s", "-n", "demo"], cwd=ROOT, text=True).splitlines()[-1]
    program, *arguments = recipe.split()
    printed = subprocess.check_output(
        [Path(sys.executable).with_name(Path(program).name), *arguments], cwd=tmp_path, text=True
    )
    shown, scores = (
        {run: float(score) for run, score in re.findall(r"^q01 +(\w+) +\d+ +([\d.]+) ", text, re.MULTILINE)}
        for text in ((ROOT / "README.md").read_text(), printed)
    )
    assert len(shown) == 3 and scores == pytest.approx(shown, abs=7)
    assert (tmp_path / "outputs/demo/report/index.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_exists_and_every_link_leads_somewhere(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", page.read_text(), re.MULTILINE)) <= set(targets)
    assert all(parse(words[1:]) for words in commands(page) if words[0] == "prism-nb")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor


def test_every_link_in_a_notebook_leads_somewhere():
    notebooks = (path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
    texts = {
        path: "".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]) for path in notebooks
    }
    links = [(path, name) for path, text in texts.items() for name in re.findall(r"\]\(([\w./]+\.ipynb)", text)]
    assert links and [(path.name, name) for path, name in links if not (path.parent / name).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        flag for flag in set(re.findall(r"--[a-z-]*[a-z]\b(?!-)", capsys.readouterr().out)) if flag not in manual
    ] == []
