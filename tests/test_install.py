"""The package as a stranger gets it, in an empty environment outside the checkout. Run it with `make test-install`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Provider, write_experiment

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def run(*command, folder, succeeds=True):
    done = subprocess.run([*map(str, command)], cwd=folder, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def test_a_wheel_built_from_the_sdist_does_all_but_local_judging_and_a_git_url_adds_that(tmp_path):
    tracked = run("git", "ls-files", "-z", folder=ROOT).strip("\0").split("\0")
    source, home, bin = tmp_path / "source", tmp_path / "home", tmp_path / "env/bin"
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "."],
    ):
        run("git", *step, folder=source)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source, folder=tmp_path)  # an sdist, then its wheel
    run(sys.executable, "-m", "venv", bin.parent, folder=tmp_path)
    run(bin / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"), folder=tmp_path)

    installed = {line.partition("==")[0] for line in run(bin / "pip", "freeze", folder=tmp_path).lower().split()}
    assert "openai" in installed and not installed & {"torch", "nbdev", "fastcore", "ipython", "jupyter_core"}
    check_the_base_install(bin, home)

    run(bin / "pip", "uninstall", "-y", "prism_nb", folder=home)
    from_git = f"prism_nb[local] @ git+{source.as_uri()}"
    run(bin / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", from_git, folder=home)
    assert "Scores in percent, by local:" in run(bin / "prism-nb", "demo", folder=home)
    assert (home / "outputs/demo/report/index.html").exists()


def check_the_base_install(bin, home):
    truth, python = write_experiment(home / "1_topic"), [bin / "python", "-m"]
    with Provider() as provider:
        chat = ["--model", "scripted", "--base-url", provider.url]
        run(*python, "prism.run_pipeline", "--experiment-dir", "1_topic", *chat, folder=home)
        for stage in ("extract_doc_atomic_claims", "build_query_canonical_claims", "score_report_atomic_asr"):
            run(
                *python,
                f"prism.{stage}",
                "--data-dir",
                "outputs/1_topic/data",
                "--output-dir",
                "out",
                *chat,
                folder=home,
            )
    scores = run(*python, "tools.score_claim_csv", "out/summary/claims.csv", "--group-by", "report_id", folder=home)
    assert f"q01__web_2.prism_paper={truth['web_2']:.6f}" in scores
    assert "index.html" in run(*python, "prism_nb", "report", "out", folder=home)
    assert "Wrote 9 claims" in run(bin / "prism-nb", "review", "out", "--sample", 9, "--sheet", "s.csv", folder=home)
    assert "[local]" in run(bin / "prism-nb", "demo", folder=home, succeeds=False)
    run(bin / "python", "-c", "from prism_nb import *", folder=home)
