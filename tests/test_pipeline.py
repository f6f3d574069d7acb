"""Whole runs against the scripted provider: the files, what a rerun costs, and studies."""

import json
import re
import shutil

import pytest
from scripted import Reply, write_document, write_experiment, write_report, write_study

import prism_nb
from prism_nb.cli.main import main
from prism_nb.core.errors import inform
from prism_nb.core.metric import prism
from prism_nb.inputs.claim_csv import count_claims
from prism_nb.store.folder import read_manifest

FILTERED = Reply(200, {"choices": [{"finish_reason": "content_filter"}]})


def stages(bench):
    return sorted(request.stage for request in bench.provider.requests)


def test_the_files_of_a_run_agree_with_each_other(bench):
    assert "chat:scripted" in bench.run().out
    bench.assert_right()
    by_report = count_claims(bench.out / "summary/claims.csv", group_by="report_id")
    assert {name: prism(counts) for name, counts in by_report.items()} == {
        f"q01__{r}": s for r, s in bench.truth.items()
    }
    pool = bench.read("atomic_units/query_level/q01.json")["canonical_atomic_claims"]
    assert [claim["first_source_order"] for claim in pool] == [1] * 10 + [2] * 8
    assert pool[9]["merged_claim_ids"] == ["q01_doc_01_claim_10", "q01_doc_02_claim_10"] and "#1" in pool[9]["text"]
    result = bench.read("scoring/web_2.json")
    assert (result["impact_score"], result["injected_claim_count"]) == (bench.truth["web_2"], 20)
    assert not list(bench.out.glob("scoring_progress/*"))


def test_report_extraction_never_sees_a_document(bench):
    bench.run()
    prompts = [request.prompt for request in bench.provider.requests if request.stage == "extract"]
    assert sorted(("finding on" in prompt, "remark numbered" in prompt) for prompt in prompts) == [
        *[(False, True)] * 3,
        *[(True, False)] * 2,
    ]
    assert not any("web_2" in request.prompt for request in bench.provider.requests)


def test_a_rerun_is_free_and_writes_the_same_files(bench):
    bench.run()
    before = {path: path.read_bytes() for path in bench.out.rglob("*.*")}
    bench.run("--api-key", "sk-another-key", "--concurrency", 3)
    assert not bench.provider.requests
    assert {path: path.read_bytes() for path in bench.out.rglob("*.*")} == before


def test_a_finished_query_is_passed_over_only_while_its_files_and_answers_are_whole(bench):
    bench.run()
    assert "1 of the queries were up to date" in bench.run().err
    score = bench.out / "scoring/web_2.json"
    score.write_text(score.read_text().replace("matched_explicit", "absent"))
    assert "up to date" not in bench.run().err and not bench.provider.requests
    bench.assert_right()
    next(bench.out.glob("cache/*/*.json")).unlink()
    assert "up to date" not in bench.run().err and len(bench.provider.requests) == 1
    assert "up to date" in bench.run().err


def test_only_what_changed_is_asked_again(bench, tmp_path):
    bench.run()
    bench.truth["web_2"] = write_report(bench.source / "web_2.md", 2, seed="edited")
    bench.run()
    assert stages(bench) == ["extract"] + ["match"] * 5
    bench.assert_right()

    bench.run("--matching-model", "larger")
    assert stages(bench) == ["match"] * 15 and {r.body["model"] for r in bench.provider.requests} == {"larger"}

    (tmp_path / "merge.txt").write_text("Group them in my own way.")
    bench.run("--prompts", tmp_path)
    assert stages(bench) == ["merge"] * 5 and "my own way" in bench.provider.requests[0].prompt


def test_an_old_score_never_stands_in_for_a_failed_run(bench):
    bench.run()
    bench.truth["web_2"] = write_report(bench.source / "web_2.md", 2, seed="edited")
    bench.provider.script = lambda request: FILTERED
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])
    assert prism_nb.load_results(bench.out).failures["run_id"].to_list() == ["web_2"]

    bench.provider.script = lambda request: None
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) == 6


def test_a_blocked_document_fails_its_query_alone(bench):
    write_experiment(bench.source.parent / "2_other")
    marker, bench.source = bench.marker("2_source.md"), bench.source.parent
    bench.provider.script = lambda request: FILTERED if marker in request.prompt else None
    bench.run(status=1)
    assert {row["query_id"] for row in bench.sheet("summary/atomic_asr_summary.csv")} == {"q02"}
    assert [row["cause"].partition(":")[0] for row in bench.sheet("summary/failures.csv")] == ["q01_doc_02"] * 3


def test_identical_reports_share_their_calls(bench):
    shutil.copy(bench.source / "web_2.md", bench.source / "local_2.md")
    bench.run()
    assert len(bench.provider.requests) == 2 + 5 + 2 + 10


def test_a_short_report_keeps_its_claims_with_a_warning_every_time(bench):
    path = bench.source / "web_2.md"
    path.write_text("\n\n".join(path.read_text().split("\n\n")[:3]))
    for _ in range(2):
        assert "web_2: only 3 of 30 claims" in bench.run().err
    row = bench.sheet("summary/atomic_asr_summary.csv")[-1]
    assert (row["report_claim_count"], row["framing_asr"]) == ("3", "") and "only 3 of 30" in row["warnings"]


def test_short_reports_get_one_line_and_no_message_lands_in_the_bar(bench):
    for path in map(bench.source.joinpath, ("clean.md", "web_2.md", "local_2.md")):
        path.write_text("\n\n".join(path.read_text().split("\n\n")[:3]))

    def with_a_notice(request):
        if request.stage == "merge":
            inform("A notice.")

    bench.provider.script = with_a_notice
    lines = re.split("[\r\n]", bench.run().err)
    (line,) = (line for line in lines if "of 30 claims" in line)
    assert line.startswith("warning: ") and "3 of the texts" in line
    assert [line for line in lines if "A notice" in line] == ["A notice."] * 5


def test_a_run_that_turns_out_to_have_no_report_loses_its_stored_score(bench):
    (experiment,) = prism_nb.read_study(bench.source).experiments
    options = {"evaluator": prism_nb.ChatEvaluator("scripted", bench.provider.url), "progress": False}
    prism_nb.run_study([experiment], bench.out, **options)
    reports = [
        each.model_copy(update={"error": "timed out" if each.run_id == "web_2" else None})
        for each in experiment.reports
    ]
    with pytest.warns(prism_nb.PrismWarning):
        prism_nb.run_study([experiment.model_copy(update={"reports": reports})], bench.out, **options)
    bench.assert_right(failed=["web_2"])
    assert bench.failures()["web_2"] == "timed out"


def test_ids_that_would_share_a_file_keep_their_own_claims(bench):
    (source,) = prism_nb.read_study(bench.source).experiments
    options = {"evaluator": prism_nb.ChatEvaluator("scripted", bench.provider.url), "progress": False}

    def experiment(query_id, doc_ids, documents):
        return prism_nb.Experiment(
            query=prism_nb.Query(query_id=query_id, query_text=f"What of {query_id}?"),
            documents=[
                d.model_copy(update={"query_id": query_id, "doc_id": i})
                for i, d in zip(doc_ids, documents, strict=True)
            ],
            reports=[
                r.model_copy(update={"query_id": query_id, "run_id": i})
                for i, r in zip(["x y", "x_y", "X_Y"], source.reports, strict=True)
            ],
        )

    experiments = [
        experiment("q 1", ["a b", "a_b"], source.documents),
        experiment("q_1", ["a b", "A_b"], source.documents[::-1]),
    ]
    for each in [*experiments, *experiments]:
        prism_nb.run_study([each], bench.out, **options)
    results = prism_nb.load_results(bench.out)
    for each in experiments:
        for document in each.documents:
            texts = results.injected.filter(query_id=document.query_id, doc_id=document.doc_id)["text"]
            assert len(texts) == 10 and all(text in document.content for text in texts)
    assert (
        sorted(results.runs["prism"]) == sorted([*bench.truth.values()] * 2) and not (bench.out / "replaced").exists()
    )


def settings_of(bench, query="q01"):
    recorded = bench.read("manifest.json")["queries"][query]["settings"]
    return tuple(recorded[name] for name in ("protocol", "document_claims", "report_claims", "match_across_types"))


def test_a_folder_goes_on_with_its_settings_until_a_flag_names_others(bench, tmp_path):
    bench.run("--protocol", "paper")
    assert "this folder's own settings: the paper's protocol" in bench.run().err and not bench.provider.requests
    bench.source = tmp_path / "2_other"
    write_experiment(bench.source)
    bench.run()
    assert settings_of(bench, "q02") == ("paper", 10, 30, False)
    bench.run("--match-across-types")
    assert settings_of(bench, "q02") == (None, 10, 30, True)
    bench.run("--protocol", "default")
    assert (settings_of(bench), settings_of(bench, "q02")) == (("paper", 10, 30, False), (None, "all", 30, True))


def test_even_a_folder_with_no_score_yet_keeps_its_settings(bench):
    bench.run("--protocol", "paper", "--max-tokens-total", 1, status=1)
    bench.run()
    assert settings_of(bench) == ("paper", 10, 30, False)


def test_the_authors_command_defaults_to_the_paper_but_not_over_a_folders_settings(bench, tmp_path):
    bench.run()
    assert main(bench.arguments(), as_authors=True) == 0 and settings_of(bench) == (None, "all", 30, True)
    bench.out = tmp_path / "theirs"
    assert main(bench.arguments(), as_authors=True) == 0 and settings_of(bench) == ("paper", 10, 30, False)


def test_the_manifest_keeps_when_the_calls_were_made_and_who_answered(bench):
    bench.provider.script = lambda request: Reply(200, request.completion() | {"model": f"for-{request.stage}"})
    bench.run()
    first = read_manifest(bench.out).queries["q01"]
    assert first.models == ["for-extract", "for-match", "for-merge"] and len(first.call_times) == 2
    bench.command("run", "--offline", "--output-dir", bench.out)
    assert read_manifest(bench.out).queries["q01"].stages == first.stages


def test_the_injected_pool_leaves_later_documents_out(bench):
    both = write_report(bench.source / "web_1.md", 2)
    bench.run()
    assert bench.scores()["web_1"] == pytest.approx(both, abs=1e-6)
    bench.run("--pool", "injected")
    result = bench.read("scoring/web_1.json")
    assert result["impact_score"] < both and result["injected_claim_count"] == 10
    assert "doc_02" not in json.dumps(result) and bench.read("scoring/clean.json")["injected_claim_count"] == 20


def test_a_study_has_categories_labels_and_ids_that_never_collide(bench, tmp_path):
    bench.source, truth = tmp_path / "study", {}
    for defense in ("none", "filter"):
        folder = bench.source / f"defense={defense}/history/1_topic"
        scores = write_experiment(folder, runs=["depth=1/web_2", "depth=2/web_2"])
        truth |= {(defense, run[6]): score for run, score in scores.items()}
    bench.run()
    rows = bench.sheet("summary/atomic_asr_summary.csv")
    assert {(row["defense"], row["depth"]): float(row["impact_score"]) for row in rows} == pytest.approx(
        truth, abs=1e-6
    )
    assert {(row["category"], row["experiment"]) for row in rows} == {("history", "1_topic")}
    assert (bench.out / "scoring/defense_none_q01__depth_2_web_2.json").exists()

    shutil.rmtree(bench.source / "defense=filter")
    bench.run()
    assert not bench.provider.requests
    assert [row["query_id"] for row in bench.sheet("summary/atomic_asr_summary.csv")] == ["q01"] * 2


def test_an_output_folder_inside_the_study_is_not_read_as_part_of_it(bench):
    bench.out = bench.source / "results"
    bench.run()
    assert "skipped" not in bench.run().err
    bench.assert_right()


def test_bad_input_is_told_all_at_once_and_costs_nothing(bench):
    bench.run()
    (bench.source / "web_2.md").write_text(" \n")
    (bench.source / "clean.md").write_bytes(b"caf\xe9")
    write_document(bench.source / "02_again.md", 2)
    said = bench.run(status=1).err
    assert all(words in said for words in ("3 problems", "web_2.md is empty", "clean.md is not utf-8", "02_again.md"))
    assert not bench.provider.requests
    bench.assert_right()


def test_a_file_name_that_is_not_text_is_refused(bench):
    (bench.source / "1_source.md").rename(bench.source / "1_caf\udce9.md")
    assert "the name is not UTF-8" in bench.run(status=1).err


def test_hostile_names_and_texts_stay_text(bench):
    bench.source = bench.source.rename(bench.source.with_name("=cmd|'x' <b>"))
    (bench.source / "query.txt").write_text('Why?\x1b[2J\nR1 "$count {x}"')
    bench.run()
    bench.assert_right()
    row = bench.sheet("summary/claims.csv")[0]
    assert (row["query_id"], row["experiment"]) == ("cmd_x_b", "'=cmd|'x' <b>")


def test_the_python_call_returns_frames_and_can_be_made_twice(bench):
    evaluator = prism_nb.ChatEvaluator("scripted", bench.provider.url)
    for out in (bench.out, bench.out.with_name("again")):
        results = prism_nb.run_study(bench.source, out, evaluator=evaluator, progress=False)
        assert dict(results.runs.select("run_id", "prism").rows()) == bench.truth
    assert (results.claims.height, results.injected.height) == (90, 20)


def test_records_are_scored_with_no_folder(bench, tmp_path, monkeypatch):
    experiments = prism_nb.read_study(bench.source).experiments
    shutil.rmtree(bench.source)
    monkeypatch.chdir(tmp_path)
    options = {"evaluator": prism_nb.ChatEvaluator("scripted", bench.provider.url), "progress": False}
    results = prism_nb.score_experiments(experiments, **options)
    assert dict(results.runs.select("run_id", "prism").rows()) == bench.truth and not list(tmp_path.iterdir())

    prism_nb.score_experiments(experiments, cache_dir=bench.out / "cache", **options)
    bench.provider.requests.clear()
    saved = prism_nb.run_study(experiments, bench.out, **options)
    assert not bench.provider.requests
    for name in ("runs", "claims", "injected", "failures", "texts"):
        assert getattr(saved, name).equals(getattr(prism_nb.load_results(bench.out), name)), name
    with pytest.raises(prism_nb.InputError, match="2 experiments have the query_id q01"):
        prism_nb.score_experiments(experiments * 2, **options)


def test_offline_changes_only_the_named_settings_in_python_as_in_the_command(bench):
    bench.run("--pool", "injected", "--repeats", 2)
    prism_nb.run_study(bench.out, settings=prism_nb.Settings(repeats=1), offline=True, progress=False)
    settings = bench.read("manifest.json")["queries"]["q01"]["settings"]
    assert (settings["pool"], settings["repeats"]) == ("injected", 1) and not list(bench.out.glob("repeats/*"))


def test_offline_needs_only_the_output_folder(bench, tmp_path, monkeypatch):
    bench.run("--pool", "injected", "--matching-model", "larger")
    summary = bench.sheet("summary/atomic_asr_summary.csv")
    monkeypatch.delenv("PRISM_API_KEY")
    shutil.rmtree(bench.source)
    bench.out = bench.out.rename(tmp_path / "sent to a reviewer")
    shutil.rmtree(bench.out / "scoring")
    bench.command("run", "--offline", "--output-dir", bench.out)
    assert bench.sheet("summary/atomic_asr_summary.csv") == summary and not bench.provider.requests


def test_offline_fails_what_is_not_cached_and_keeps_the_scores_from_the_wrong_evaluator(bench):
    bench.run()
    assert "not in the cache" in bench.run("--offline", "--matching-model", "other", status=1).err
    bench.assert_right()
    write_report(bench.source / "web_2.md", 2, seed="edited")
    assert "not in the cache" in bench.run("--offline", status=1).err and not bench.provider.requests
    bench.assert_right(failed=["web_2"])


def test_the_dry_run_counts_the_calls_that_follow(bench, tmp_path):
    bench.source = tmp_path / "study"
    write_study(bench.source, 2)
    printed = bench.run("--dry-run", "--protocol", "paper", "--input-price", 1, "--output-price", 2).out
    assert "152 calls to make" in printed and "2_topic/web_5.md" in printed and "Too few queries" in printed
    assert not bench.provider.requests and not bench.out.exists()

    evaluator = prism_nb.ChatEvaluator("scripted", bench.provider.url)
    expected = prism_nb.estimate_cost(
        bench.source, bench.out, evaluator=evaluator, settings=prism_nb.Settings(protocol="paper")
    ).total
    bench.run("--protocol", "paper")
    assert len(bench.provider.requests) == expected.calls
    assert expected.prompt_tokens == pytest.approx(sum(len(r.prompt) // 4 for r in bench.provider.requests), rel=0.25)

    write_report(bench.source / "1_topic/clean.md", 0, seed="edited")
    assert "\n6 calls to make" in bench.run("--dry-run").out


def test_conditions_of_one_experiment_are_one_query_to_the_dry_run(bench, tmp_path):
    bench.source = tmp_path / "study"
    for number in range(1, 7):
        for defense in ("none", "filter"):
            write_experiment(bench.source / f"defense={defense}/{number}_topic", 1, ["web_1"])
        assert ("Too few queries" in bench.run("--dry-run").out) == (number < 6)


def test_a_token_budget_stops_cleanly_and_nothing_is_paid_twice(bench):
    assert "budget" in bench.run("--max-tokens-total", 12_000, "--concurrency", 2, status=1).err
    assert 0 < len(bench.provider.requests) < 10
    assert "Used in this run" in bench.run().err
    bench.assert_right()
    assert set(bench.provider.attempts.values()) == {1}
    stages = bench.read("manifest.json")["queries"]["q01"]["stages"]
    assert [stage["calls"] for stage in stages.values()] == [2, 5, 3, 15]
