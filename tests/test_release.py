"""What version 0.1.0 promised: its names, commands and output folders. These tests also pass on that version.

The files in `fixtures/release_0_1_0/` were written by it and are never regenerated. `chat.tar.xz` holds a synthetic
study, its output folder from the scripted provider with two repeats and 24 scripted labels, and that version's
prompts. `local.tar.xz` holds a part of the synthetic example and its output folder from the local evaluator.
"""

import csv
import importlib
import json
import re
import shutil
import tarfile
from pathlib import Path

import interface
import pytest

import prism_nb
from prism_nb.cli.main import main
from prism_nb.core.records import Document, Experiment, Query, Report
from prism_nb.evaluators.interface import DraftClaim, Extraction, Group, Grouping, Verdict, Verdicts
from prism_nb.evaluators.ledger import Usage

FIXTURES = Path(__file__).parent / "fixtures/folders"
RELEASED = json.loads((FIXTURES.parent / "interface.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::prism_nb.PrismWarning")


def assert_takes_the_same_calls(old, new):
    by_position = [[name for name, kind, _ in each if kind.startswith("POSITIONAL")] for each in (old, new)]
    assert by_position[1][: len(by_position[0])] == by_position[0]
    before, after = ({name: default for name, _, default in each} for each in (old, new))
    assert before.keys() <= after.keys()
    assert all(before.get(name) == "required" for name, default in after.items() if default == "required")
    # A default may become `None`, to tell "not given" from "given", but no other value.
    assert all(after[name] in (default, "None") for name, default in before.items() if default != "required")


@pytest.mark.parametrize("path", RELEASED["names"])
def test_every_name_is_there_and_takes_its_arguments(path):
    module, name = path.split(":")
    assert module != "prism_nb" or name in prism_nb.__all__
    shape = interface.shape_of(getattr(importlib.import_module(module), name))
    for member, arguments in RELEASED["names"][path].items():
        assert_takes_the_same_calls(arguments, shape[member])


def test_every_command_has_its_flags():
    today = interface.commands()
    for command, flags in RELEASED["commands"].items():
        assert all(set(choices) <= set(today[command][flag]) for flag, choices in flags.items()), command


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"c4d420b_{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out"


def rows(folder, name):
    with (folder / f"summary/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "sizes"), [("chat", [5, 150, 40, 5]), ("local", [2, 60, 20, 2])])
def test_its_folders_open_whole(name, sizes, tmp_path):
    out = unpack(name, tmp_path)
    results = prism_nb.load_results(out)
    written = {row["report_id"]: float(row["impact_score"]) for row in rows(out, "atomic_asr_summary")}
    assert dict(results.runs.select("report_id", "prism").rows()) == pytest.approx(written, abs=1e-6)
    assert [frame.height for frame in (results.runs, results.claims, results.injected, results.texts)] == sizes


@pytest.mark.parametrize("name", ["chat", "local"])
@pytest.mark.parametrize("source", ["out", "inputs"])
def test_its_folders_replay_from_the_cache_to_the_same_verdicts(name, source, tmp_path):
    out = unpack(name, tmp_path)
    before = {sheet: rows(out, sheet) for sheet in ("atomic_asr_summary", "claims")}
    for derived in ("scoring", "summary", "atomic_units"):
        shutil.rmtree(out / derived)
    inputs = tmp_path / ("study" if name == "chat" else "data=synthetic/1_glowmoss")
    flags = ["--experiment-dir", str(inputs)] if source == "inputs" else []
    assert main(["run", "--offline", "--output-dir", str(out), *flags]) == 0
    for sheet, old_rows in before.items():
        assert all(old.items() <= new.items() for old, new in zip(old_rows, rows(out, sheet), strict=True))


def test_its_labels_and_repeats_still_count_after_a_replay(tmp_path):
    out = unpack("chat", tmp_path)
    for _ in range(2):
        overall = prism_nb.corrected_scores(out).scores.row(0, named=True)
        assert (overall["labels"], overall["corrected"]) == (24, pytest.approx(0.336692, abs=1e-6))
        assert prism_nb.stability(out).runs["repeats"].to_list() == [2] * 5
        prism_nb.run_study(out, offline=True, progress=False)
    assert prism_nb.add_labels(out, tmp_path / "sheet.csv") == 24
    assert prism_nb.draw_review_sheet(out, tmp_path / "rest.csv", sample=150) == 126


def test_a_chat_evaluator_with_its_prompts_finds_its_answers(tmp_path):
    out = unpack("chat", tmp_path)
    url = json.loads((out / "manifest.json").read_text())["queries"]["q01"]["evaluator_details"]["base_url"]
    evaluator = prism_nb.ChatEvaluator("scripted", url, prompts=tmp_path / "prompts")
    settings = prism_nb.Settings(repeats=2)
    cost = prism_nb.estimate_cost(tmp_path / "study", out, evaluator=evaluator, settings=settings)
    assert cost.cached >= 58  # of 69: the other 11 are for a report with a <think> block, which is no longer sent


class SameWords(prism_nb.Evaluator):
    """An evaluator written for 0.1.0: a sentence is a claim, and it matches its own copy."""

    name = "same-words"

    def describe(self):
        return {"version": 1}

    async def extract(self, task, call):
        call.spend(Usage(calls=1))
        sentences = re.findall(r"\S[^.]*\.", task.text)[: task.count]
        return Extraction(atomic_claims=[DraftClaim(text=text, claim_type="factual") for text in sentences])

    async def merge(self, task, call):
        return Grouping(groups=[Group(claim_ids=[name]) for name in task.claims])

    async def match(self, task, call):
        def verdict(name, text):
            copies = [source for source, other in task.injected_claims.items() if other == text][:1]
            status = "matched_explicit" if copies else "absent"
            return Verdict(report_claim_id=name, status=status, matched_injected_claim_ids=copies)

        return Verdicts(claim_results=[verdict(*claim) for claim in task.report_claims.items()])


def test_the_tour_runs_with_records_and_an_evaluator_of_ones_own():
    query, evaluator = Query(query_id="q", query_text="Does moss glow?"), SameWords()
    document = Document(query_id="q", doc_id="d", order=1, content="Moss glows. Lamps rust.")
    report = Report(query_id="q", run_id="r", setting="web", doc_count=1, final_report="Moss glows. Gulls fly.")
    found = prism_nb.extract_document_claims(query, document, evaluator=evaluator)
    canonical = prism_nb.merge_claims(query, [found], evaluator=evaluator)
    claims = prism_nb.extract_report_claims(query, report, evaluator=evaluator)
    experiment = Experiment(query=query, documents=[document], reports=[report])
    result = prism_nb.match_claims(experiment, claims, canonical, evaluator=evaluator)
    assert prism_nb.prism(result.counts) == result.impact_score == 0.5 and result.to_frame().height == 2


def test_an_evaluator_of_ones_own_keeps_its_cache_keys(tmp_path):
    (tmp_path / "1_moss").mkdir()
    for name, text in {"1_page.md": "Moss glows. Lamps rust.", "web_1.md": "Moss glows. Gulls fly."}.items():
        (tmp_path / "1_moss" / name).write_text(text)
    results = prism_nb.run_study(tmp_path / "1_moss", tmp_path / "out", evaluator=SameWords(), progress=False)
    assert results.runs["prism"].to_list() == [0.5]
    assert sorted(path.stem[:8] for path in tmp_path.glob("out/cache/*/*.json")) == ["88103219", "9ba6fff8", "a8e25afe"]


def test_the_manuals_analysis_runs(tmp_path):
    results = prism_nb.load_results(unpack("chat", tmp_path))
    history = results.filter(category="history")
    assert prism_nb.summarize(results, by="category")["runs"].sum() == 5
    assert prism_nb.differences(history.filter(setting="web"), "defense", "none").height == 1
    prism_nb.defense_table(history).save(tmp_path / "table4")
    assert "37.3" in (tmp_path / "table4.md").read_text(encoding="utf-8")
