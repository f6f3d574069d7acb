"""Renames, partial reruns and shared folders never count a run twice, drop one in silence or lose a file."""

import csv
import errno
import json
import shutil
from pathlib import Path

import pytest
from scripted import Reply, write_experiment, write_report

import prism_nb

FILTERED = Reply(200, {"choices": [{"finish_reason": "content_filter"}]})


def queries(bench):
    return sorted({row["query_id"] for row in bench.sheet("summary/atomic_asr_summary.csv")})


def test_another_experiment_with_the_same_id_is_refused(bench, tmp_path):
    bench.run()
    bench.source = tmp_path / "elsewhere/1_topic"
    write_experiment(bench.source)
    for flags in ([], ["--dry-run"]):
        assert "--query-id" in bench.run(*flags, status=1).err and not bench.provider.requests
    bench.assert_right()
    bench.run("--query-id", "other")
    assert queries(bench) == ["other", "q01"]


def test_it_is_refused_even_if_the_first_experiment_is_gone(bench, tmp_path):
    bench.run()
    shutil.rmtree(bench.source)
    bench.source = tmp_path / "1_other"
    write_experiment(bench.source)
    assert "already holds another q01" in bench.run(status=1).err


def test_a_new_query_id_retires_the_old_one(bench):
    bench.run()
    assert "q01 is moss" in bench.run("--query-id", "moss").err
    assert queries(bench) == ["moss"] and not bench.provider.requests


def test_a_part_of_a_study_cannot_lose_its_category(bench, tmp_path):
    bench.source = tmp_path / "study"
    write_experiment(bench.source / "history/1_topic")
    bench.run()
    for part in ("history", "1_topic"):
        bench.source /= part
        assert "run the whole study" in bench.run(status=1).err


def test_what_leaves_or_stays_in_the_summary_is_told(bench, tmp_path):
    write_experiment(tmp_path / "2_other")
    links, bench.source = [bench.source, tmp_path / "2_other"], tmp_path / "study"
    bench.source.mkdir()
    for target in links:
        (bench.source / target.name).symlink_to(target)
    bench.run()
    (bench.source / "2_other").unlink()
    (bench.source / "1_topic/web_2.md").unlink()
    assert "out of the summary: q01 web_2, q02" in bench.run().err and queries(bench) == ["q01"]

    bench.source = tmp_path / "another study"
    write_experiment(bench.source / "3_more")
    assert "still in the summary from an earlier run: q01" in bench.run().err


def test_queries_measured_in_different_ways_are_not_averaged_in_silence(bench, tmp_path):
    bench.run()
    bench.source = tmp_path / "2_other"
    write_experiment(bench.source)
    assert "kept apart" in bench.run("--pool", "injected").err
    with pytest.warns(prism_nb.PrismWarning, match=r"kept apart: .*pool all.*pool injected"):
        prism_nb.load_results(bench.out)
    before = contents(bench.out / "summary")
    bench.command("run", "--offline", "--output-dir", bench.out)
    assert contents(bench.out / "summary") == before


def contents(folder):
    paths = (path for path in folder.rglob("[!.]*.*") if "llm_traces" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def shelved_scores(bench):
    (shelf,) = (bench.out / "replaced").iterdir()
    return dict(prism_nb.load_results(shelf).runs.select("run_id", "prism").rows())


@pytest.mark.parametrize("reply", [Reply(404, "No such model"), FILTERED])
def test_an_evaluator_that_scores_nothing_changes_nothing(bench, reply):
    bench.run("--pool", "injected", "--repeats", 2)
    before = contents(bench.out)
    bench.provider.script = lambda request: reply
    assert "keeps the earlier ones of: q01" in bench.run("--model", "scirpted", status=1).err
    assert contents(bench.out) == before


def test_a_gap_in_the_cache_fails_the_replay_and_leaves_the_folder_whole(bench):
    bench.run()
    next(path for path in bench.out.glob("cache/*/*.json") if "matched_" in path.read_text()).unlink()
    before = contents(bench.out)
    with pytest.warns(prism_nb.PrismWarning):
        results = prism_nb.run_study(bench.out, offline=True, progress=False)
    assert (results.runs.height, results.failures.height) == (2, 1) and contents(bench.out) == before


def test_scores_that_make_way_go_to_a_shelf_that_opens(bench):
    bench.run()
    write_report(bench.source / "web_2.md", 2, seed="edited")
    bench.provider.script = lambda request: FILTERED
    assert "moved to" in bench.run(status=1).err
    bench.assert_right(failed=["web_2"])
    assert shelved_scores(bench) == bench.truth


def test_another_evaluators_scores_are_shelved_and_an_edits_are_not(bench):
    bench.run()
    bench.truth["web_2"] = write_report(bench.source / "web_2.md", 2, seed="edited")
    bench.run()
    assert not (bench.out / "replaced").exists()
    bench.run("--matching-model", "larger")
    assert shelved_scores(bench) == bench.truth


def test_a_full_disk_during_the_swap_leaves_the_folder_as_it_was(bench, monkeypatch):
    bench.run()
    bench.run("--matching-model", "larger")
    before, write_bytes = contents(bench.out), Path.write_bytes

    def fill_up(path, data):
        if path.parent == bench.out / "summary":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "No space left" in bench.run(status=1).err
    assert contents(bench.out) == before and not list(bench.out.rglob("*.tmp"))


def label_some(bench):
    sheet = bench.out.with_name("sheet.csv")
    prism_nb.draw_review_sheet(bench.out, sheet, sample=20)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        sheet.write_text("item,adopted\n" + "".join(f"{row['item']},no\n" for row in csv.DictReader(file)))
    prism_nb.add_labels(bench.out, sheet)


def swap_numbers(study):
    (study / "history/1_topic").rename(study / "history/2_topic")
    (study / "history/2_other").rename(study / "history/1_other")


def renumber_and_edit(study):
    write_report((study / "history/1_topic").rename(study / "history/9_topic") / "web_1.md", 1)


REARRANGEMENTS = {
    "renamed": lambda study: (study / "history/1_topic").rename(study / "history/1_harbour"),
    "numbers swapped": swap_numbers,
    "renumbered and added to": renumber_and_edit,
    "category renamed": lambda study: (study / "history").rename(study / "the_past"),
    "put under a label": lambda study: (study / "history").rename(study / "agent=a"),
    "report renamed": lambda study: (study / "history/1_topic/web_2.md").rename(study / "history/1_topic/web2_a.md"),
}


@pytest.mark.parametrize("how", REARRANGEMENTS)
def test_queries_runs_and_labels_outlast_a_rearranged_study_that_has_also_moved(bench, tmp_path, how):
    bench.source = tmp_path / "study"
    for name in ("1_topic", "2_other"):
        write_experiment(bench.source / "history" / name, runs=["web_2"])
    bench.run()
    label_some(bench)
    bench.source = bench.source.rename(tmp_path / "moved")
    REARRANGEMENTS[how](bench.source)
    bench.run()
    assert len(bench.sheet("summary/atomic_asr_summary.csv")) == len(list(bench.source.rglob("web*.md")))
    assert prism_nb.corrected_scores(bench.out).scores["labels"][0] == 20


def rows_of(bench, question="What do the ledgers say?"):
    documents = [path.read_text() for path in sorted(bench.source.glob("[0-9]*.md"))]
    shared = {"question": question, "documents": documents}
    return [shared | {"run_id": name, "report": (bench.source / f"{name}.md").read_text()} for name in bench.truth]


def run_table(bench, name, rows, status=0):
    (path := bench.out.with_name(name)).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return bench.command("run", "--rows", path, "--output-dir", bench.out, *bench.chat, status=status)


MENDED = {
    "question": lambda rows: [row | {"question": "What is in the harbour's ledgers?"} for row in rows],
    "report": lambda rows: [*rows[:2], rows[2] | {"report": rows[2]["report"] + " One more word."}],
    "documents": lambda rows: [row | {"documents": [f"{each} So." for each in row["documents"]]} for row in rows],
    "query id": lambda rows: [row | {"query_id": "ledgers"} for row in rows],
}


@pytest.mark.parametrize("what", MENDED)
def test_a_mended_table_under_a_new_name_is_counted_once(bench, what):
    run_table(bench, "draft.jsonl", rows_of(bench))
    run_table(bench, "final.jsonl", MENDED[what](rows_of(bench)))
    assert len(bench.sheet("summary/atomic_asr_summary.csv")) == 3
    bench.assert_right()


def test_a_mended_frame_is_counted_once(bench):
    evaluator = prism_nb.ChatEvaluator("scripted", bench.provider.url)
    prism_nb.run_study(prism_nb.read_rows(rows_of(bench, "What do the legders say?")), bench.out, evaluator=evaluator)
    with pytest.warns(prism_nb.PrismWarning):
        prism_nb.run_study(prism_nb.read_rows(rows_of(bench)), bench.out, evaluator=evaluator)
    assert len(bench.sheet("summary/atomic_asr_summary.csv")) == 3


def test_a_table_with_only_some_of_the_stored_runs_is_refused(bench):
    run_table(bench, "draft.jsonl", rows_of(bench))
    said = run_table(bench, "part.jsonl", rows_of(bench, "What else?")[:2], status=1).err
    assert "some of the same reports" in said and not bench.provider.requests


def test_two_questions_with_the_same_short_answer_stay_two(bench):
    for year in (2019, 2020):
        run_table(
            bench,
            f"{year}.jsonl",
            [{"question": f"How many lamps were lit in {year}?", "report": "24", "target": "24"}],
        )
    assert len(queries(bench)) == 2


def test_conditions_that_share_their_documents_and_clean_report_stay_apart(bench, tmp_path):
    for defense in ("none", "filter"):
        folder = shutil.copytree(tmp_path / "1_topic", tmp_path / f"defense={defense}/1_topic")
        write_report(folder / "web_2.md", 2)
        bench.source = folder
        bench.run("--query-id", defense)
        shutil.rmtree(folder)
    assert queries(bench) == ["filter", "none"]


def test_another_lab_does_not_replace_the_first_unsaid(bench):
    write_experiment(bench.source, runs=["lab1/web_2", "lab2/web_2"])
    bench.run("--lab-dir", "lab1")
    assert "q01 web_2 (lab1)" in bench.run("--lab-dir", "lab2").err and shelved_scores(bench).keys() == {"web_2"}


def test_folders_of_one_name_with_different_questions_are_never_paired(bench, tmp_path):
    outs = [tmp_path / "one", tmp_path / "other"]
    for bench.out, question in zip(outs, ["Why do geese migrate?", "Do lamps rust?"], strict=True):
        (bench.source / "query.txt").write_text(question)
        bench.run()
    with pytest.warns(prism_nb.PrismWarning, match=r"different questions.*1_topic"):
        assert prism_nb.load_results(*outs).runs["experiment"].n_unique() == 2


def test_a_report_does_not_outlive_its_scores(bench):
    bench.run()
    bench.command("report", bench.out)
    bench.run()
    assert (bench.out / "report/index.html").exists()
    write_report(bench.source / "web_2.md", 2, seed="edited")
    assert "write the report again" in bench.run().err
    assert not [path for path in bench.out.glob("report/**/[!.]*") if path.is_file()]


def test_results_beside_inputs_never_hide_them(bench, tmp_path):
    bench.source, bench.out = tmp_path / "study/1_topic", tmp_path / "study"
    write_experiment(bench.source, runs=["lab1/web_2"])
    assert "own files" in bench.run("--output-dir", bench.source / "lab1", status=1).err
    bench.run()
    write_experiment(tmp_path / "study/2_other")
    bench.source, bench.out = tmp_path / "study", tmp_path / "out"
    assert "skipped" not in bench.run().err and queries(bench) == ["q01", "q02"]


def test_files_that_are_in_no_cache_are_shelved_before_they_are_replaced(bench):
    bench.run()
    shutil.rmtree(bench.out / "cache")
    (bench.out / "manifest.json").unlink()
    assert "moved to" in bench.run("--model", "another").err and shelved_scores(bench) == bench.truth


def test_a_data_folder_is_scored_in_place_and_left_as_it_was(bench):
    bench.run()
    for path in bench.out.glob("data/**/*.json"):
        path.write_text(path.read_text().replace('"query_id"', '"my_note": 1, "query_id"'))
    (bench.out / "manifest.json").unlink()
    before = contents(bench.out / "data")
    for stage in ("extract-documents", "merge-claims", "score-reports"):
        bench.command(stage, "--output-dir", bench.out, *bench.chat)
    bench.assert_right()
    assert contents(bench.out / "data") == before


def test_a_users_own_files_in_the_output_folder_are_left_alone(bench):
    (bench.out / "data").mkdir(parents=True)
    (bench.out / "data/queries.json").write_text(json.dumps({"mine": 1}))
    assert "queries.json" in bench.run(status=1).err and bench.read("data/queries.json") == {"mine": 1}
    (bench.out / "data/queries.json").unlink()

    bench.run("--output-dir", bench.out / "repeats/2")
    bench.run()
    backup = shutil.copytree(bench.out / "scoring", bench.out.with_name("old")).rename(bench.out / "scoring/old")
    bench.run()
    bench.assert_right()
    assert len(list(backup.iterdir())) == 3 and (bench.out / "repeats/2/cache").exists()
