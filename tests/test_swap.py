"""Wherever a swap is cut short, every score in the folder is true of its inputs, and no old score is gone."""

import itertools
import shutil
from pathlib import Path

import pytest
from scripted import Reply, write_report

import prism_nb
from prism_nb.evaluators.ledger import Ledger
from prism_nb.store.folder import read_runs
from prism_nb.store.saving import Update, saving
from prism_nb.store.writing import replace_report
from prism_nb.study.jobs import Inputs, plan_job, run_job

pytestmark = pytest.mark.filterwarnings("ignore::prism_nb.PrismWarning")


class Killed(BaseException):
    pass


def die_after(changes, monkeypatch):
    """Let this many files be renamed or removed, and after that none, as if the process had been killed."""
    left = itertools.count(changes, -1)

    def mortal(change):
        def attempt(*arguments, **options):
            if next(left) <= 0:
                raise Killed
            return change(*arguments, **options)

        return attempt

    monkeypatch.setattr(Path, "replace", mortal(Path.replace))
    monkeypatch.setattr(Path, "unlink", mortal(Path.unlink))


def scores_by_text(runs):
    return {(run.report.final_report, run.result.impact_score) for run in runs if run.result}


def test_a_kill_at_any_step_of_a_swap(bench, tmp_path, monkeypatch):
    """One run is rescored, one now fails and one is unchanged."""
    bench.run()
    replace_report(bench.out / "report", {"index.html"}, [("index.html", "the old scores")])
    old = scores_by_text(read_runs(bench.out))
    failing = scores_by_text(run for run in read_runs(bench.out) if run.report.run_id == "local_2")
    for name in ("web_2.md", "local_2.md"):
        write_report(bench.source / name, 2, seed="edited")
    marker, study = bench.marker("local_2.md"), prism_nb.read_study(bench.source)
    filtered = Reply(200, {"choices": [{"finish_reason": "content_filter"}]})
    bench.provider.script = lambda request: filtered if marker in request.prompt else None
    job = plan_job(Inputs(study.experiments), prism_nb.ChatEvaluator("scripted", bench.provider.url))
    run_job(job, Ledger(), progress=False)
    new = scores_by_text(job.queries[0].runs())
    assert len(new) == 2 and len(old & new) == 1

    for changes in itertools.count():
        out = shutil.copytree(bench.out, tmp_path / f"out{changes}", ignore=shutil.ignore_patterns("llm_*", "cache"))
        with monkeypatch.context() as patch:
            die_after(changes, patch)
            try:
                with saving(Update(out, job.queries, study), out / "cache"):
                    pass
                break
            except Killed:
                pass
        held = scores_by_text(read_runs(out))
        shelved = scores_by_text(run for shelf in out.glob("replaced/*") for run in read_runs(shelf))
        assert held <= old | new and old & new <= held and failing <= held | shelved
        assert held == old or not (out / "report/index.html").exists()
        with saving(Update(out, job.queries, study), out / "cache"):
            pass
        assert scores_by_text(read_runs(out)) == new
    assert changes > 20 and scores_by_text(read_runs(out)) == new
