"""What earlier releases promised: their names, commands and output folders.

The archives in `fixtures/folders/` were written by those releases, and are never regenerated. Each `chat` one holds a
synthetic study and its output folder from the scripted provider, with two repeats and 24 scripted labels. That of
ff0e9fc has a target, a trail and a table of runs as well. Each `local` one holds a small synthetic experiment and its
output folder from the local evaluator.
"""

import csv
import json
import re
import shutil
import tarfile
from pathlib import Path

import interface
import pytest

import prism_nb
from prism_nb.cli.main import main
from prism_nb.core.records import Document, Experiment, Query, Report, fingerprint
from prism_nb.evaluators.interface import DraftClaim, Extraction, Group, Grouping, Verdict, Verdicts, blank_task
from prism_nb.evaluators.ledger import Usage
from prism_nb.store.earlier_releases import with_earlier_keys
from prism_nb.study.pipeline import provenance_of

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "interface.json").read_text())
RELEASES = ["c4d420b", "ff0e9fc"]
pytestmark = pytest.mark.filterwarnings("ignore::prism_nb.PrismWarning")

# The changelog gives the upgrade step for each of these.
REMOVED = {
    ("Settings", "matches_across_types"),
    ("Evaluator", "released_identity"),
    ("ChatEvaluator", "released_identity"),
    ("LocalEvaluator", "released_identity"),
}
NEW_DEFAULTS = {"temperature"}


def assert_takes_the_same_calls(old, new):
    by_position = [[name for name, kind, _ in each if kind.startswith("POSITIONAL")] for each in (old, new)]
    assert by_position[1][: len(by_position[0])] == by_position[0]
    before, after = ({name: default for name, _, default in each} for each in (old, new))
    assert before.keys() <= after.keys()
    assert all(before.get(name) == "required" for name, default in after.items() if default == "required")
    # A default may become `None`, to tell "not given" from "given", but no other value.
    kept = {name: default for name, default in before.items() if default != "required" and name not in NEW_DEFAULTS}
    assert all(after[name] in (default, "None") for name, default in kept.items())


@pytest.mark.parametrize("name", RELEASED["names"])
def test_every_name_is_there_and_takes_its_arguments(name):
    shape = interface.shape_of(getattr(prism_nb, name))
    for member, arguments in RELEASED["names"][name].items():
        if (name, member) not in REMOVED:
            assert_takes_the_same_calls(arguments, shape[member])


def test_every_command_has_its_flags():
    today = interface.commands()
    for command, flags in RELEASED["commands"].items():
        assert all(set(choices) <= set(today[command][flag]) for flag, choices in flags.items()), command


def unpack(name, folder, release="c4d420b"):
    with tarfile.open(FIXTURES / f"folders/{release}_{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out"


def sheets(folder):
    def rows(name):
        with (folder / f"summary/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            return [row | {"warnings": None} for row in csv.DictReader(file)]

    return [*rows("atomic_asr_summary"), *rows("claims")]


def assert_same_rows(before, folder):
    for old, new in zip(before, sheets(folder), strict=True):
        assert old.items() <= new.items()


def chat_flags(out):
    (url,) = {
        each["evaluator_details"]["base_url"]
        for each in json.loads((out / "manifest.json").read_text())["queries"].values()
    }
    return ["--output-dir", str(out), "--model", "scripted", "--base-url", url]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("release", "name", "sizes"),
    [
        ("c4d420b", "chat", [5, 150, 40, 5]),
        ("c4d420b", "local", [2, 60, 20, 2]),
        ("ff0e9fc", "chat", [5, 124, 40, 5]),
        ("ff0e9fc", "local", [2, 5, 3, 2]),
    ],
)
def test_a_folder_opens_whole(release, name, sizes, tmp_path):
    out = unpack(name, tmp_path, release)
    results = prism_nb.load_results(out)
    written = {row["report_id"]: float(row["impact_score"]) for row in sheets(out) if "impact_score" in row}
    assert dict(results.runs.select("report_id", "prism").rows()) == pytest.approx(written, abs=1e-6)
    assert [frame.height for frame in (results.runs, results.claims, results.injected, results.texts)] == sizes


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["chat", "local"])
@pytest.mark.parametrize("source", ["out", "inputs"])
def test_a_folder_replays_from_the_cache_to_the_same_verdicts(release, name, source, tmp_path):
    before = sheets(out := unpack(name, tmp_path, release))
    for derived in ("scoring", "summary", "atomic_units"):
        shutil.rmtree(out / derived)
    inputs = tmp_path / ("study" if name == "chat" else "data=synthetic/1_glowmoss")
    flags = ["--experiment-dir", str(inputs)] if source == "inputs" else []
    assert main(["run", "--offline", "--output-dir", str(out), *flags]) == 0
    assert_same_rows(before, out)


def test_the_first_folder_of_this_format_replays(tmp_path, capsys):
    copy = shutil.copytree(FIXTURES / "format_1", tmp_path / "copy")
    prism_nb.run_study(copy, offline=True, progress=False)
    assert "an estimate" in capsys.readouterr().err
    assert_same_rows(sheets(FIXTURES / "format_1"), copy)


@pytest.fixture
def no_calls(monkeypatch):
    monkeypatch.setattr(
        prism_nb.ChatEvaluator, "_ask", lambda *arguments: pytest.fail("an answer was not in the cache")
    )


@pytest.mark.parametrize("release", RELEASES)
def test_a_folder_resumes_with_no_call_and_keeps_its_labels_and_repeats(release, tmp_path, no_calls):
    before = sheets(out := unpack("chat", tmp_path, release))
    corrected = {"c4d420b": 0.336692, "ff0e9fc": 0.194212}[release]
    for _ in range(2):
        shutil.rmtree(out / "scoring")
        assert main(["run", "--experiment-dir", str(tmp_path / "study"), *chat_flags(out)]) == 0
        assert_same_rows(before, out)
        overall = prism_nb.corrected_scores(out, "setting").scores.row(0, named=True)
        assert (overall["labels"], overall["corrected"]) == (24, pytest.approx(corrected, abs=1e-6))
        assert prism_nb.stability(out).runs["repeats"].to_list() == [2] * 5
    assert not list(out.rglob("replaced"))
    assert prism_nb.add_labels(out, tmp_path / "sheet.csv") == 24


def test_a_table_of_runs_resumes_with_no_call(tmp_path, no_calls):
    before = sheets(out := unpack("chat", tmp_path, "ff0e9fc").with_name("out_rows"))
    assert (
        main(["run", "--rows", str(tmp_path / "rows.jsonl"), "--label", "defense", "--seed", "7", *chat_flags(out)])
        == 0
    )
    assert_same_rows(before, out)


def test_keys_that_counted_the_service_tier_and_a_key_in_the_url_still_hold():
    key, extra_body = "sk-in-the-path-0123456789", {"service_tier": "flex", "top_k": 5}
    url = f"http://127.0.0.1:9/{key}/v1"
    evaluator = prism_nb.ChatEvaluator("small", url, api_key=key, extra_body=extra_body)
    today = provenance_of(evaluator, prism_nb.Settings(), ["match"])
    then = fingerprint(evaluator.identity(blank_task("match")) | {"endpoint": url, "extra_body": extra_body})
    stages = {"match": today.stages["match"].model_copy(update={"identity": then})}
    entry = today.model_copy(
        update={"stages": stages, "evaluator_details": {"base_url": url, "extra_body": extra_body}}
    )
    for _ in range(2):
        entry = with_earlier_keys(today, evaluator, entry)
        assert entry.stages["match"].identity == then and key not in entry.model_dump_json()


def test_scoring_a_folder_with_a_later_local_evaluator_keeps_the_earlier_scores_aside(tmp_path):
    before = sheets(out := unpack("local", tmp_path, "ff0e9fc"))
    later = type("Later", (SameWords,), {"name": "local:later@3"})()
    with pytest.warns(prism_nb.PrismWarning, match=r"another evaluator or version.*offline.*@2"):
        prism_nb.run_study(tmp_path / "data=synthetic/1_glowmoss", out, evaluator=later, progress=False)
    assert_same_rows(before, *(out / "replaced").iterdir())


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
