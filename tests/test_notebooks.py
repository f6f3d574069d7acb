"""Every notebook runs and shows current outputs, and `prism_nb/` is exactly what they export."""

import json
import re
import shutil
import subprocess
import sys
import warnings
from importlib.util import resolve_name
from pathlib import Path
from unittest.mock import patch

import pytest
from nbdev.test import test_nb as run_notebook
from printed import alike, text_of

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.relative_to(ROOT / "nbs").as_posix())
def test_notebook(path):
    # This is what `nbdev-test --save` calls. Staying in one process lets the notebooks share the loaded models.
    with warnings.catch_warnings(), patch("nbdev.test.write_nb") as save:
        passed, *_ = run_notebook(path, skip_flags=["notest"], do_print=True, save=True)
    assert passed
    stored = {cell["id"]: text_of(cell) for cell in json.loads(path.read_bytes())["cells"]}
    for cell in save.call_args.args[0].cells:
        if not alike(stored[cell["id"]], fresh := text_of(cell)):
            assert fresh == stored[cell["id"]], f"stale output; `make outputs` stores it again:\n{cell['source']}"


def test_an_output_may_differ_only_by_rounding():
    assert alike("web  26.4 | 0.051 0.30000000004", "web 26.5 | 0.050 0.29999999")
    assert not any(alike("web 26.4", other) for other in ("web 26.6", "web -26.4", "web 26", "local 26.4", "web"))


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


FOLDERS = ["core", "text", "inputs", "evaluators", "stages", "store", "study", "analysis", "validation", "site", "cli"]


def rank(module):
    """The place of a module's folder in the order of imports. A module outside any folder runs a study."""
    folder = module.split(".")[1]
    return FOLDERS.index(folder if folder in FOLDERS else "cli" if folder == "__main__" else "study")


def test_a_folder_imports_only_from_those_before_it():
    """An import inside a function is exempt: that is how a public call returns `Results` or a page."""
    upwards = []
    for path, source in modules(ROOT / "prism_nb").items():
        module = ".".join(["prism_nb", *path.with_suffix("").parts])
        for name in re.findall(r"^from (\.[\w.]*|prism_nb[\w.]*) import", source, re.MULTILINE):
            imported = resolve_name(name, module.rpartition(".")[0])
            upwards += [(module, imported)] * ("." in imported and rank(imported) > rank(module))
    assert upwards == []


def test_below_the_top_a_notebooks_path_is_its_modules():
    at_the_top = {"__init__", "__main__", "inspect_scorer"}  # Python, or the manual, names these
    astray = {}
    for path in (each for each in NOTEBOOKS if each.parent.name != "nbs"):
        expected = ".".join([*path.relative_to(ROOT / "nbs").parent.parts, path.stem.lstrip("0123456789_")])
        if (found := re.search(r"#\| default_exp ([\w.]+)", path.read_text())) and found[1] not in {
            expected,
            *at_the_top,
        }:
            astray[path.name] = found[1]
    assert astray == {}
