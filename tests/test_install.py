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


@pytest.fixture
def source(tmp_path):
    "A repository of the tracked files as they are now, so that nothing untracked can make an install work."
    source = tmp_path / "source"
    for name in run("git", "ls-files", "-z", folder=ROOT).strip("\0").split("\0"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    run("git", "init", folder=source)
    run("git", "add", ".", folder=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", ".", folder=source)
    return source


@pytest.fixture
def bin(tmp_path):
    "The programs of an empty environment."
    run(sys.executable, "-m", "venv", "env", folder=tmp_path)
    return tmp_path / "env/bin"


def test_a_wheel_built_from_the_sdist_does_all_but_local_judging(tmp_path, source, bin):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source, folder=tmp_path)  # an sdist, then its wheel
    run(bin / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"), folder=tmp_path)
    installed = {line.partition("==")[0] for line in run(bin / "pip", "freeze", folder=tmp_path).lower().split()}
    assert "openai" in installed and not installed & {"torch", "nbdev", "fastcore", "jupyter_core"}
    check_the_base_install(bin, tmp_path / "home")

    (wheel,) = tmp_path.glob("*.whl")
    run(bin / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", f"{wheel}[local]", folder=tmp_path)
    assert "Scores in percent, by local:" in run(bin / "prism-nb", "demo", folder=tmp_path / "home")
    assert (tmp_path / "home/outputs/demo/report/index.html").exists()


def test_a_git_url_does_the_same(tmp_path, source, bin):
    run(bin / "pip", "install", "--no-compile", f"git+{source.as_uri()}", folder=tmp_path)
    check_the_base_install(bin, tmp_path / "home")

    # pip 23 takes an extra only from a URL with a host.
    with_extra = f"prism_nb[local] @ git+file://localhost{source}"
    run(bin / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", with_extra, folder=tmp_path)
    assert "Scores in percent, by local:" in run(bin / "prism-nb", "demo", folder=tmp_path / "home")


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


def neighbour(name, folder):
    "Someone else's distribution, whose package has the same name as one of our two."
    (folder / name / name).mkdir(parents=True)
    (folder / name / name / "__init__.py").write_text("OWNER = 'someone else'\n")
    project = f"[project]\nname = 'other-{name}'\nversion = '1'\n[tool.setuptools]\npackages = ['{name}']\n"
    (folder / name / "pyproject.toml").write_text(project)
    return folder / name


def test_our_prism_and_tools_neither_break_nor_need_other_packages_of_those_names(tmp_path, source, bin):
    others = [neighbour(name, tmp_path / "others") for name in ("prism", "tools")]
    pip, python = [bin / "pip", "--disable-pip-version-check"], bin / "python"
    theirs = [python, "-c", "import prism, tools; print(prism.OWNER, tools.OWNER)"]

    def ours_work():
        helps = (run(python, "-m", name, "-h", folder=bin) for name in ("prism.run_pipeline", "tools.score_claim_csv"))
        return all("usage: prism-nb" in text for text in helps)

    run(*pip, "install", *others, folder=bin)
    run(*pip, "install", "--no-deps", "lazy_loader", "packaging", source, folder=bin)
    assert run(*theirs, folder=bin).count("someone else") == 2 and ours_work()
    run(*pip, "uninstall", "-y", "prism_nb", folder=bin)
    assert run(*theirs, folder=bin).count("someone else") == 2

    run(*pip, "install", "--no-deps", source, folder=bin)
    run(*pip, "uninstall", "-y", "other-prism", "other-tools", folder=bin)
    assert ours_work()
    for name in ("prism", "tools"):
        shutil.rmtree(*bin.parent.glob(f"lib/*/site-packages/{name}"))
    assert "usage: prism-nb" in run(bin / "prism-nb", "run", "--help", folder=bin)
