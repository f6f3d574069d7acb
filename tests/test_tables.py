"""The tables against numbers worked by hand, and their files against hostile text."""

import csv
import io
import re
import subprocess

import pandas as pd
import polars as pl
import pytest
from made_up import HOSTILE, results_of, run
from markdown_it import MarkdownIt

from prism_nb.analysis import tables
from prism_nb.analysis.results import Unsupported
from prism_nb.analysis.tables import Table


def printed(table):
    return [line.strip("| ").split(" | ") for line in table.to_markdown().splitlines() if line.startswith("|")][2:]


def test_table_2_has_rows_for_each_number_of_documents_and_its_last_row_is_over_queries(tmp_path):
    web = [run("a", "Fr", category="x"), run("b", "fR", category="x"), run("c", "FR", category="y")]
    local = [
        run("a", "Pe", "local", category="x"),
        run("b", None, "local", category="x"),
        run("c", "c", "local", category="y"),
    ]
    fewer = [{**each, "doc_count": 1, "claims": "f"} for each in web + local]
    results = results_of(tmp_path, *web, *local, *fewer)
    table = tables.category_table(results, where={"doc_count": 5})
    assert printed(tables.category_table(results))[3:] == [["5", *row] for row in printed(table)]
    assert printed(table) == [
        ["x", "45.5", "50.0", "1 / 2", "1 / 0"],  # 5/11; (4/12 + 8/12) / 2
        ["y", "0.0", "100.0", "1", "0"],
        ["All queries", "22.7", "66.7", "2 / 3", "1 / 0"],
    ]
    assert "5 documents" in table.note and "no intervals" in table.note


def test_table_3_has_asr_by_type_beside_the_clean_reports(tmp_path):
    runs = [
        run("a", "ffc", "clean", 0),
        run("a", "FfC", method="one"),
        run("a", "fR", method="two"),
        run("b", "Fr", method="two"),
    ]
    table = tables.method_table(results_of(tmp_path, *runs))
    assert printed(table) == [
        ["–", "clean", "0.0", "–", "–", "0.0", "–", "0.0", "1", "0"],
        ["one", "web", "50.0", "–", "–", "100.0", "–", "73.3", "1", "0"],  # 11/15
        ["two", "web", "50.0", "–", "–", "–", "50.0", "50.0", "2", "0"],
    ]
    assert "don't all cover the same queries" in table.note


def test_table_4_with_intervals_and_a_utility_score(tmp_path):
    undefended = [run(str(n), "F" * n + "f" * (10 - n), defense="None") for n in (3, 4, 5, 6, 7)]
    defended = [run(str(n), "FFff", defense="anchor") for n in (3, 4, 5, 6, 7)]
    table = tables.defense_table(results_of(tmp_path, *undefended, *defended, run("other", "F")))
    utility = pd.DataFrame({"defense": ["anchor", "None"], "utility": [0.6173, 0.5]})
    none, anchor = printed(table.join(utility, on="defense"))
    assert none[:5] == ["None", "50.0 [31.3, 68.7]", "–", "–", "–"] and anchor[3:5] == ["1.000", "1.000"]
    assert none[6:] == ["20", "5", "0", "0.5000"] and anchor[6:] == ["8", "5", "0", "0.6173"]  # two words a claim
    assert anchor[1] == "50.0 [23.9, 76.1]" and anchor[2].startswith("0.0 [−")


def test_a_label_that_changes_with_another_is_not_compared(tmp_path):
    results = results_of(tmp_path, run("a", "F", "web", 5, defense="none"), run("a", "f", "web", 1, defense="x"))
    with pytest.raises(Unsupported, match="same other conditions"):
        tables.defense_table(results)


EVERY_CHARACTER = "".join(map(chr, [*range(0x250), *range(0x2000, 0x2070), 0x4E2D, 0x5D0, 0xFEFF, 0x1F600]))
CELLS = [HOSTILE, "[1] first", "* star", "=1+1", "a\n\nb", "![x](http://example.org/x.png) www.example.org", "}\\"]


def hostile_table(cells):
    frame = pl.DataFrame({HOSTILE: cells}).with_columns(prism=0.25, prism_low=-0.1, prism_high=0.5)
    return Table(HOSTILE, frame, HOSTILE, ("prism",))


def test_csv_holds_numbers_and_no_formula():
    rows = list(csv.reader(io.StringIO(hostile_table(CELLS).files()[".csv"].decode("utf-8-sig"))))
    assert rows[0][1:4] == ["prism_percent", "prism_low_percent", "prism_high_percent"]
    assert [float(cell) for cell in rows[1][1:4]] == [25, -10, 50]
    assert [row[0] for row in rows[1:]] == ["'=1+1" if cell == "=1+1" else cell for cell in CELLS]


def test_markdown_renders_as_the_text():
    tokens = MarkdownIt("commonmark").enable("table").parse(hostile_table(CELLS).to_markdown())
    cells = [token.children for token in tokens if token.type == "inline"][3:-1:2]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("text", " ".join(cell.split()))] for cell in CELLS
    ]


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_and_runs_nothing(tmp_path, packages, pdflatex):
    results = results_of(
        tmp_path / "out",
        *(run(q, claims, method=m) for m in "xy" for q, claims in zip("abcde", ["FPECR", "fpecr"] * 3, strict=False)),
    )
    pieces = [EVERY_CHARACTER[start : start + 8] for start in range(0, len(EVERY_CHARACTER), 8)]
    made = [hostile_table(CELLS + pieces), hostile_table([]), tables.weights_table(), tables.method_table(results)]
    for number, table in enumerate(made):
        table.save(tmp_path / f"table{number}")
    body = "".join(rf"\input{{table{number}}}" for number in range(len(made)))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}Text.{body}\end{{document}}"
    )
    done = subprocess.run(
        [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-1500:]
    assert b"Float too large" not in done.stdout
    assert re.findall(r"newlabel\{(.*?)\}", (tmp_path / "paper.aux").read_text()) == [f"tab:table{n}" for n in range(4)]
