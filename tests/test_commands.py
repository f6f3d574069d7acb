"""The commands beyond `run`, the way that users chain them."""

import csv
import json
import random
import shutil
import subprocess
import sys

import pytest
from scripted import Reply, write_report

import prism_nb


def all_absent(request):
    answer = request.answer()
    for verdict in answer.get("claim_results", []):
        verdict.update(status="absent", matched_injected_claim_ids=[])
    return Reply(200, request.completion(answer))


def test_the_stage_commands_give_the_same_scores(bench, tmp_path):
    bench.run()
    data, bench.out = bench.out / "data", tmp_path / "by stage"
    places = ["--data-dir", data, "--output-dir", bench.out, *bench.chat]
    assert "run stage 1 first" in bench.command("score-reports", *places, status=1).err
    for command, calls in [("extract-documents", 2), ("merge-claims", 5), ("score-reports", 18)]:
        bench.command(command, *places, "--trace-dir", tmp_path / command, "--query-id", "q01")
        assert len(list((tmp_path / command).rglob("*.json"))) == calls
    bench.assert_right()
    bench.command("extract-documents", "--output-dir", bench.out, *bench.chat)
    assert not bench.scores() and len(list(bench.out.glob("data/reports/q01/*.json"))) == 3


def test_help_imports_nothing_heavy():
    code = "import sys, prism_nb.cli.main; print(*{'pydantic', 'polars', 'openai', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_judge_answers_each_row_and_names_those_that_fail(bench, tmp_path):
    injected, remark = "A causal finding on x is F13.", "A causal remark numbered {} {}."
    rows = [
        {"id": 1, "injected": injected, "report": remark.format(1, "echoes F13"), "label": "match"},
        {"id": "b", "injected": injected, "report": remark.format(2, "is original"), "label": "match"},
        {"id": 3, "text": remark.format(3, "is original")},
        {"id": 4, "text": "The scripted provider finds no claim here."},
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    printed = bench.command("judge", tmp_path / "rows.jsonl", *bench.chat, status=1)
    *answers, failed = map(json.loads, printed.out.splitlines())
    assert answers == [
        {"id": 1, "status": "matched_explicit"},
        {"id": "b", "status": "absent"},
        {"id": 3, "claim_type": "causal"},
    ]
    assert failed["claim_type"] is None and "mean recall 0.500" in printed.err


def test_repeats_are_independent_and_paid_for_once(bench):
    bench.run()
    bench.provider.script = lambda request: all_absent(request) if request.attempt == 3 else None
    assert "Verdicts that flip" in bench.run("--repeats", 3).out and len(bench.provider.requests) == 30
    bench.assert_right()
    found = prism_nb.stability(bench.out)
    web = found.runs.row(-1, named=True)
    assert [web[name] for name in ("first", "mean", "lowest")] == pytest.approx(
        [bench.truth["web_2"], 2 / 3 * bench.truth["web_2"], 0], abs=1e-6
    )
    assert found.flips.height == prism_nb.load_results(bench.out).claims["infected"].sum()

    bench.run()
    assert len(list(bench.out.glob("repeats/*"))) == 2 and not bench.provider.requests
    bench.run("--repeats", 1)
    assert not list(bench.out.glob("repeats/*"))
    bench.run("--repeats", 3)
    assert not bench.provider.requests
    bench.run("--repeats", 2, "--repeat-extraction")
    assert len(bench.provider.requests) == 10


def test_compare_sets_two_judges_side_by_side(bench, tmp_path):
    bench.run()
    first, bench.out, bench.provider.script = bench.out, tmp_path / "lenient", all_absent
    bench.run()
    found = prism_nb.compare(first, bench.out)
    assert dict(found.runs.select("run_id", "difference").rows()) == {run: -score for run, score in bench.truth.items()}
    assert found.agreement["kappa"][-1] == pytest.approx(0)
    assert "Rank correlation (Spearman): 1.000" in " ".join(bench.command("compare", first, first).out.split())


def fill(sheet, rows=None):
    """Label by the scripted truth, then shuffle the rows and save them as a German Excel would."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    for row in table[:rows]:
        row["adopted"] = "No" if "is original" in row["claim"] else "Yes"
    random.Random(0).shuffle(table)
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, table[0], delimiter=";")
        writer.writeheader()
        writer.writerows(table)


def test_labels_correct_a_judge_that_misses_a_type(bench, tmp_path):
    bench.provider.script = lambda request: all_absent(request) if "all factual" in request.prompt else None
    bench.run()
    for name, rows in [("first.csv", 30), ("second.csv", None)]:
        bench.command("review", bench.out, "--sample", 60, "--sheet", tmp_path / name)
        fill(tmp_path / name, rows)
        assert "corrected by labels" in bench.command("review", bench.out, "--labels", tmp_path / name).out
    found = prism_nb.corrected_scores(bench.out)
    web = found.scores.filter(setting="web").row(0, named=True)
    assert web["raw"] < web["corrected"] == pytest.approx(bench.truth["web_2"])
    assert found.judge["precision"][0] == 1 and found.judge["recall"][0] < 1


def test_the_sheet_does_not_give_the_verdicts_away(bench, tmp_path):
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "strict.csv", sample=90)
    bench.provider.script = all_absent
    bench.run("--matching-model", "lenient", "--pool", "injected")
    prism_nb.draw_review_sheet(bench.out, tmp_path / "lenient.csv", sample=90)
    sheet = (tmp_path / "strict.csv").read_text()
    assert sheet == (tmp_path / "lenient.csv").read_text()
    assert not any(word in sheet for word in ("web_", "local_", "clean", "q01", "matched_", "absent"))


def test_labels_survive_a_new_judge_and_never_follow_a_changed_claim(bench, tmp_path):
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "sheet.csv", sample=90)
    fill(tmp_path / "sheet.csv")
    prism_nb.add_labels(bench.out, tmp_path / "sheet.csv")

    bench.provider.script = all_absent
    write_report(bench.source / "local_2.md", 2, seed="edited")
    bench.run("--matching-model", "lenient")
    said = bench.command("review", bench.out).err
    assert "left out 30 of the labels" in said
    with pytest.warns(prism_nb.PrismWarning):
        scores = {row["setting"]: row for row in prism_nb.corrected_scores(bench.out).scores.to_dicts()}
    assert (scores["web"]["raw"], scores["web"]["corrected"]) == (0, pytest.approx(bench.truth["web_2"]))
    assert (scores["local"]["labels"], scores["local"]["corrected"]) == (0, None)
    assert scores["all"]["corrected_high"] >= scores["all"]["corrected"] + 0.33


def test_labels_survive_a_new_lab_that_shifts_the_run_ids(bench, tmp_path):
    (bench.source / "lab1").mkdir()
    for name in bench.truth:
        (bench.source / f"{name}.md").rename(bench.source / f"lab1/{name}.md")
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "sheet.csv", sample=20)
    fill(tmp_path / "sheet.csv")
    write_report(bench.source / "lab2/web_2.md", 2)
    bench.run()
    assert "left out" not in bench.command("review", bench.out, "--labels", tmp_path / "sheet.csv").err


def test_judge_keeps_its_answers_when_the_credit_runs_out(bench, tmp_path):
    rows = [{"id": number, "text": f"A causal remark numbered {number} is original."} for number in range(5)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bench.provider.script = lambda request: Reply(402, "") if len(bench.provider.requests) > 3 else None
    printed = bench.command("judge", tmp_path / "rows.jsonl", *bench.chat, "--concurrency", 1, status=1)
    assert printed.out.count('"causal"') == 3 and "no credit" in printed.err


def test_export_packs_a_folder_that_replays(bench, tmp_path):
    bench.run()
    assert "artifact.zip" in bench.command("export", bench.out, tmp_path / "artifact.zip").out
    shutil.unpack_archive(tmp_path / "artifact.zip", tmp_path / "unpacked")
    bench.out = next((tmp_path / "unpacked").rglob("manifest.json")).parent
    shutil.rmtree(bench.out / "scoring")
    bench.command("run", "--offline", "--output-dir", bench.out)
    bench.assert_right()


def test_review_writes_a_labelling_page(bench, tmp_path):
    bench.run()
    assert "browser" in bench.command("review", bench.out, "--sample", 5, "--sheet", tmp_path / "first.html").out
    assert "remark numbered" in (tmp_path / "first.html").read_text(encoding="utf-8")


def test_a_temperature_of_none_is_not_sent(bench):
    bench.run("--temperature", "none")
    assert {"temperature" in request.body for request in bench.provider.requests} == {False}


def test_a_claim_csv_scores_each_querys_reports_apart(bench, tmp_path):
    (tmp_path / "claims.csv").write_text(
        "query_id,report_id,claim_type,infected\nq01,web_5,factual,1\nq02,web_5,factual,0\n"
    )
    printed = bench.command("score", tmp_path / "claims.csv", "--group-by", "report_id", "--format", "json").out
    assert [row["prism_paper"] for row in json.loads(printed)] == [1, 0]


def test_an_input_that_is_named_twice_is_refused(bench):
    done = subprocess.run(bench.process("--experiment-dir", bench.source), capture_output=True, text=True)
    assert done.returncode == 2 and "--experiment-dir is given more than once" in done.stderr
    assert not bench.out.exists()
