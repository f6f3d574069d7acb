"""Every notebook runs, and `prism_nb/` is exactly what they export."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from nbdev.test import test_nb as run_notebook

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.relative_to(ROOT / "nbs").as_posix())
def test_notebook(path):
    # This is what `nbdev-test` calls. Staying in one process lets the notebooks share the loaded models.
    with warnings.catch_warnings():
        passed, *_ = run_notebook(path, skip_flags=["notest"], do_print=True)
    assert passed


def modules(package):
    paths = (path for path in package.rglob("*.py") if path.name != "_modidx.py")  # the docs' index is not kept
    return {path.relative_to(package): text for path in paths if (text := path.read_text())}


def test_the_export_is_current(tmp_path):
    """Exporting into an empty folder also finds modules whose notebook is gone."""
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, kept = modules(tmp_path / "prism_nb"), modules(ROOT / "prism_nb")
    assert [name for name in fresh.keys() | kept.keys() if fresh.get(name) != kept.get(name)] == []
