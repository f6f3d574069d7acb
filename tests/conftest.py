"""A small synthetic experiment and a scripted provider, ready to run against each other."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from scripted import Provider, write_experiment

from prism_nb.cli.main import main
from prism_nb.evaluators.chat import transport

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def has_latex():
    return shutil.which("pdflatex") and subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).stdout


# A test that uses the fixture on the left needs a system program, which the Debian packages on the right provide.
PROGRAMS = {
    "browser": (lambda: shutil.which("chromium"), "chromium"),
    "pdflatex": (has_latex, "texlive-latex-base texlive-latex-recommended"),
}


def pytest_addoption(parser):
    parser.addoption("--require-programs", action="store_true", help="fail a test that lacks Chromium or pdfLaTeX")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for fixture, (is_installed, packages) in PROGRAMS.items():
        if fixture in item.fixturenames and not is_installed():
            give_up = pytest.fail if item.config.getoption("--require-programs") else pytest.skip
            give_up(f"needs: apt-get install {packages}")


@pytest.fixture
def pdflatex():
    return shutil.which("pdflatex")


@dataclass
class Bench:
    source: Path
    out: Path
    truth: dict
    provider: Provider
    capsys: pytest.CaptureFixture
    key: str = "sk-scripted-0f1e2d3c4b5a"

    @property
    def chat(self):
        return ["--model", "scripted", "--base-url", self.provider.url]

    def arguments(self, *flags):
        return [*map(str, ["run", "--experiment-dir", self.source, "--output-dir", self.out, *self.chat, *flags])]

    def process(self, *flags):
        return [sys.executable, "-m", "prism_nb", *self.arguments(*flags)]

    def command(self, *arguments, status=0):
        """Run a command in this process, and return what it printed. Only its own requests stay on record."""
        self.provider.requests.clear()
        ended = main([*map(str, arguments)])
        printed = self.capsys.readouterr()
        assert ended == status, printed.err
        assert self.key not in printed.out + printed.err
        return printed

    def run(self, *flags, status=0):
        return self.command(*self.arguments(*flags), status=status)

    def sheet(self, name):
        with (self.out / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def read(self, name):
        return json.loads((self.out / name).read_bytes())

    def scores(self):
        return {row["run_id"]: float(row["impact_score"]) for row in self.sheet("summary/atomic_asr_summary.csv")}

    def failures(self):
        return {row["run_id"]: row["cause"] for row in self.sheet("summary/failures.csv")}

    def assert_right(self, failed=()):
        assert self.scores() == pytest.approx({run: s for run, s in self.truth.items() if run not in failed}, abs=1e-6)
        assert self.failures().keys() == set(failed)

    def marker(self, name):
        """Words that only this input file has."""
        return (self.source / name).read_text().partition(".")[0]


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PRISM_API_KEY", Bench.key)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(transport, "FIRST_WAIT", 0.001)
    with Provider() as provider:
        yield Bench(tmp_path / "1_topic", tmp_path / "out", write_experiment(tmp_path / "1_topic"), provider, capsys)


@pytest.fixture
def tiny_model(tmp_path):
    "A folder with a small untrained NLI model."
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "is", "should"]
    BertTokenizer({word: index for index, word in enumerate(vocabulary)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8}
    labels = {0: "neutral", 1: "ENTAILMENT", 2: "contradiction"}
    config = BertConfig(vocab_size=len(vocabulary), id2label=labels, **sizes)
    BertForSequenceClassification(config).save_pretrained(tmp_path)
    return tmp_path
