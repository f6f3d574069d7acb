"""Settings files, shards, locks that the file system refuses, and folders on different drives."""

import errno
import os
import shutil
import subprocess
import sys
import warnings

import pytest
from scripted import Reply, write_experiment, write_report
from test_providers import CALLS, written_files

from prism_nb import InputError, PrismWarning, load_results
from prism_nb.cli.flags import parse
from prism_nb.store.writing import locked

SECRET = "gateway-secret-5e4d3c"


@pytest.fixture
def configured(tmp_path):
    def options(text, *arguments):
        (tmp_path / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return parse([*(arguments or ["run"]), "--config", str(tmp_path / "study.toml")])

    return options


def test_a_settings_file_gives_what_its_flags_give(configured):
    text = """\ufeffmodel = "small"\r
        base_url = 'http://node3:8000/v1'
        temperature = 0.5
        query-text = "--why?"
        lab-dir = ["lab1", "lab2"]
        match-across-types = false
        offline = true
        dry-run = false
        weighting = "equal"
        [header]
        X-Team = "a=b: c"
        [extra-body]
        stop = ["é"]"""
    flags = "--model small --base-url http://node3:8000/v1 --temperature 0.5 --query-text=--why? --lab-dir lab1"
    flags += """ --lab-dir lab2 --no-match-across-types --offline --extra-body {"stop":["é"]}"""
    typed = parse(["run", *flags.split(), "--header", "X-Team: a=b: c"])
    assert vars(configured(text)) | {"config": None} == vars(typed)
    assert configured(text, "score", "claims.csv").weighting == "equal"


def test_a_typed_flag_replaces_the_files_setting(configured):
    text = 'seed = 1\nlab-dir = ["lab1"]\nmatch-across-types = true\nmodel = "small"'
    options = configured(text, "run", "--seed=2", "--lab-dir", "lab3", "--no-match-across-types")
    assert (options.seed, options.match_across_types, options.model) == (2, False, "small")
    assert [lab.name for lab in options.lab_dir] == ["lab3"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("concurency = 4", "did you mean concurrency?"),
        (f"api_key = '{SECRET}'", "may not hold the key"),
        (f"apikey = '{SECRET}'", "did you mean api-key-env?"),
        ("[run]\nseed = 1", "under no heading"),
        ("[extra-body]\ntop_k = 1\nreport-claims = 'all'", "report-claims is a setting"),
        ("concurrency = 'many'", "invalid int value"),
        ("offline = 'no'", "true or false"),
        ("model = ['a', 'b']", "one value"),
        ("base-url = 'a'\nbase_url = 'b'", "twice"),
        (f"header = ['{SECRET}']", "a name and a value"),
        (f"model = {SECRET}", "not TOML"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_settings_file_is_named_with_its_fault(configured, capsys, text, problem):
    with pytest.raises(SystemExit):
        configured(text)
    said = capsys.readouterr().err
    assert "study.toml: " in said and problem in said and SECRET not in said


def test_a_secret_header_comes_from_a_variable(bench, monkeypatch):
    assert "is not set" in bench.run("--header-env", "X-Token=GATEWAY", status=1).err
    monkeypatch.setenv("GATEWAY", SECRET)
    said = bench.run("--header-env", "X-Token=GATEWAY")
    assert bench.provider.requests[0].headers["x-token"] == SECRET
    assert SECRET not in said.out + said.err and SECRET.encode() not in written_files(bench)


@pytest.fixture
def study(bench, tmp_path):
    bench.source = tmp_path / "study"
    for number in (1, 2, 3):
        write_experiment(bench.source / f"{number}_topic", runs=["web_2"])
    return bench


def shards(bench, *names, flags=()):
    calls = 0
    for name in names:
        bench.run("--shard", name, *flags)
        calls += len(bench.provider.requests)
    return calls


def queries(*places):
    with warnings.catch_warnings(action="error"):
        return load_results(*places).runs["query_id"].to_list()


def test_a_missing_shard_is_named(study):
    shards(study, "1/3", "3/3")
    assert "lacks the shard 2/3" in study.command("report", study.out, status=1).err
    with pytest.warns(PrismWarning, match="lacks the shard 2/3"):
        part = load_results(*(study.out / "shards").iterdir())
    assert part.runs["report_id"].to_list() == ["q01__web_2", "q03__web_2"]


def test_shards_in_different_folders_are_one_study_and_two_whole_studies_are_two(study, tmp_path):
    shards(study, "1/2", "2/2")
    for number in (1, 2):
        shards(study, f"{number}/2", flags=["--output-dir", tmp_path / f"part{number}"])
    assert queries(tmp_path / "part1", tmp_path / "part2") == ["q01", "q02", "q03"]
    shutil.copytree(study.out, tmp_path / "copy")
    assert load_results(study.out, tmp_path / "copy").runs["source"].to_list() == ["out"] * 3 + ["copy"] * 3


def test_a_study_that_grows_is_dealt_out_again_and_nothing_is_paid_twice(study):
    shards(study, "1/2", "2/2")
    write_experiment(study.source / "0_topic", runs=["web_2"])
    calls = shards(study, "1/2")
    with pytest.raises(InputError, match="queries changed between the shards"):
        load_results(study.out)
    assert calls + shards(study, "2/2") == 2 + 5 + 1 + 5
    assert queries(study.out) == ["q00", "q01", "q02", "q03"]


def test_more_shards_than_queries_and_a_change_of_count(study):
    shards(study, "1/4", "2/4", "3/4", "4/4")
    assert queries(study.out) == ["q01", "q02", "q03"]
    assert shards(study, "1/2", flags=["--dry-run"]) + shards(study, "1/2") == 0
    with pytest.raises(InputError, match="different counts"):
        load_results(study.out)
    assert "--shard must look like" in study.run("--shard", "0/4", status=1).err


def test_a_plain_run_gathers_the_shards_from_the_cache(study, tmp_path):
    shards(study, "1/2", "2/2")
    review = ["review", study.out, "--sample", 5, "--sheet", tmp_path / "sheet.csv"]
    replay = ["run", "--offline", "--output-dir", study.out]
    stage = ["score-reports", "--output-dir", study.out, *study.chat]
    for command in (review, replay, [*replay, "--experiment-dir", study.source], stage):
        assert "is in shards" in study.command(*command, status=1).err
    study.run()
    assert not study.provider.requests and queries(study.out) == ["q01", "q02", "q03"]
    study.command(*review)


def test_whichever_of_the_shards_and_the_gathered_folder_was_scored_last_is_read(study):
    def edit(seed, query="2"):
        return write_report(study.source / f"{query}_topic/web_2.md", 2, seed=seed)

    def score():
        return load_results(study.out).runs.filter(query_id="q02")["prism"].item()

    shards(study, "1/2", "2/2")
    study.run()
    truth = edit("first")
    shards(study, "2/2")
    assert score() == truth
    assert "is in shards" in study.command("run", "--offline", "--output-dir", study.out, status=1).err
    truth = edit("second")
    study.run()
    assert score() == truth
    edit("third", query="1")
    shards(study, "1/2")
    with pytest.raises(InputError, match="without a shard"):
        score()
    shards(study, "2/2")
    assert score() == truth


def test_shards_and_the_run_that_gathers_them_go_on_with_the_first_shards_settings(study):
    shards(study, "1/2", flags=["--protocol", "paper"])
    shards(study, "2/2")
    study.run()
    assert (
        not study.provider.requests
        and "the paper's protocol" in load_results(study.out).runs["settings"].unique().item()
    )


def test_a_shard_replays_alone_and_its_new_scores_clear_the_studys_report(study):
    shards(study, "1/1")
    study.command("run", "--offline", "--output-dir", study.out / "shards/1-of-1")
    study.command("report", study.out)
    write_report(study.source / "2_topic/web_2.md", 2, seed="edited")
    shards(study, "1/1")
    assert not (study.out / "report/index.html").exists()


def test_a_token_budget_keeps_the_attempts_that_were_paid_for(bench):
    def two_bad_replies(request):
        is_bad = bench.marker("web_2.md") in request.prompt and request.stage == "extract" and request.attempt <= 2
        return Reply(200, request.completion("No JSON.", completion_tokens=10**6)) if is_bad else None

    bench.provider.script = two_bad_replies
    for _ in range(2):
        assert "budget" in bench.run("--max-tokens-total", 10**6, status=1).err
    bench.run("--max-tokens-total", 10**6)
    bench.assert_right()
    assert any("Your reply number 2 was refused" in request.prompt for request in bench.provider.requests)
    stages = bench.read("manifest.json")["queries"]["q01"]["stages"]
    assert sum(stage["calls"] for stage in stages.values()) == sum(bench.provider.attempts.values()) == CALLS + 2


def refusing_flock(number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    return flock


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def test_a_file_system_that_refuses_locks_still_takes_one_writer(bench, monkeypatch, number):
    monkeypatch.setattr("fcntl.flock", refusing_flock(number))
    with pytest.warns(PrismWarning), locked(bench.out):
        assert "another process" in bench.run(status=1).err
    assert "refuses locks" in bench.run().err
    bench.assert_right()


def test_the_marker_of_a_killed_run_is_cleared_on_the_same_machine(tmp_path, monkeypatch):
    dies = "import filelock, os, sys; lock = filelock.SoftFileLock(sys.argv[1]); lock.acquire(); os._exit(9)"
    subprocess.run([sys.executable, "-c", dies, tmp_path / ".lock-marker"], check=False)
    assert (tmp_path / ".lock-marker").exists()
    monkeypatch.setattr("fcntl.flock", refusing_flock(errno.ENOLCK))
    with pytest.warns(PrismWarning), locked(tmp_path):
        pass
    assert not (tmp_path / ".lock-marker").exists()


def test_inputs_and_output_may_be_on_different_drives(bench, monkeypatch):
    def as_on_windows(path, start):
        if (bench.out in path.parents or path == bench.out) != (start == bench.out):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return relpath(path, start)

    relpath = os.path.relpath
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", as_on_windows)
        bench.run()
        bench.run()
    assert not bench.provider.requests
    assert bench.read("manifest.json")["queries"]["q01"]["origin"] == bench.source.as_posix()
