"""Renames, partial reruns and shared folders never count a run twice, drop one in silence or lose a file."""

import json
import shutil

import pytest
from scripted import Reply, write_experiment, write_report

import prism_nb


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
    assert "out of the summary: q01" in bench.run("--query-id", "moss").err
    assert queries(bench) == ["moss"] and not bench.provider.requests


def test_one_experiment_of_a_study_cannot_lose_its_category(bench, tmp_path):
    bench.source = tmp_path / "study"
    write_experiment(bench.source / "history/1_topic")
    bench.run()
    bench.source /= "history/1_topic"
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
    assert "don't average them" in bench.run("--pool", "injected").err
    with pytest.warns(prism_nb.PrismWarning, match="q01 and q02"):
        prism_nb.load_results(bench.out)
    assert "--query-id" in bench.command("run", "--offline", "--output-dir", bench.out, status=1).err
    bench.command("run", "--offline", "--output-dir", bench.out, "--query-id", "q02")


def test_a_mistyped_model_does_not_cost_the_replay(bench):
    bench.run("--pool", "injected")
    bench.provider.script = lambda request: Reply(404, "No such model")
    bench.run("--model", "scirpted", status=1)
    assert not bench.scores()
    bench.command("run", "--offline", "--output-dir", bench.out, "--repeats", 1)
    bench.assert_right()
    assert bench.read("manifest.json")["queries"]["q01"]["settings"]["pool"] == "injected"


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


def test_files_that_are_not_ours_are_set_aside_and_not_lost(bench):
    bench.run()
    shutil.rmtree(bench.out / "cache")
    (bench.out / "manifest.json").unlink()
    for command in (["score-reports", "--output-dir", bench.out, *bench.chat], bench.arguments()):
        assert "moved to" in bench.command(*command).err
    kept = sorted(path.parent.name for path in bench.out.glob("replaced/**/*.json"))
    assert kept == ["doc_level"] * 2 + ["query_level"] + ["report_level"] * 3 + ["scoring"] * 3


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
