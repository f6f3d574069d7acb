"""An output folder of format version 1 opens, whole, and replays. The fixture is never regenerated."""

import shutil
from pathlib import Path

import pytest
from test_release import rows

import prism_nb

FIXTURE = Path(__file__).parent / "fixtures/format_1"


@pytest.mark.filterwarnings("error")
def test_it_loads_with_the_scores_that_it_was_written_with():
    results = prism_nb.load_results(FIXTURE)
    written = {row["run_id"]: float(row["impact_score"]) for row in rows(FIXTURE, "atomic_asr_summary")}
    assert dict(results.runs.select("run_id", "prism").rows()) == pytest.approx(written, abs=1e-6)
    assert [frame.height for frame in (results.claims, results.injected, results.texts)] == [90, 30, 3]


def test_it_replays_offline_to_the_same_verdicts(tmp_path, capsys):
    copy = shutil.copytree(FIXTURE, tmp_path / "copy")
    prism_nb.run_study(copy, offline=True, progress=False)
    assert "an estimate" in capsys.readouterr().err
    for name in ("atomic_asr_summary", "claims"):
        for old, new in zip(rows(FIXTURE, name), rows(copy, name), strict=True):
            assert old.items() <= new.items()
