"""Several people's labels: none is lost, their agreement is right, and what is settled stands."""

import csv
import json

import polars as pl
import pytest
from pytest import approx
from test_release import unpack

import prism_nb
from prism_nb.trust.annotators import stored_annotators, stored_labels
from prism_nb.trust.sheet import spilled


def filled(blank, path, yes, rows=None):
    "A copy of the sheet `blank` at `path`, in which the first `yes` claims are adopted."
    path.parent.mkdir(exist_ok=True)
    sheet = pl.read_csv(blank).with_columns(adopted=pl.int_range(pl.len()) < yes)
    sheet.head(rows or sheet.height).write_csv(path)
    return path


def adopted(out):
    return {name: (sum(each.labels.values()), len(each.labels)) for name, each in stored_annotators(out).items()}


@pytest.fixture
def blank(bench, tmp_path):
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "blank.csv", sample=20)
    return tmp_path / "blank.csv"


def test_two_annotators_from_their_sheets_to_a_settled_score(bench, blank, tmp_path):
    bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "one.csv", 5))
    said = bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "x.csv", 10), "--annotator", "Two")
    assert "Agreement between annotators" in said.out and "Disputed claims: 5" in " ".join(said.out.split())
    pair = prism_nb.corrected_scores(bench.out).annotators.row(0, named=True)
    assert (pair["claims"], pair["agreement"], pair["kappa"]) == (20, 0.75, approx(0.5))  # chance is a half
    assert pair["kappa_low"] < 0.3 and pair["kappa_high"] > 0.7
    assert sum(stored_labels(bench.out).values()) == 7.5

    assert "Wrote 5 claims" in bench.command("review", bench.out, "--disagreements", tmp_path / "open.csv").out
    assert pl.read_csv(tmp_path / "open.csv").select("said_yes", "said_no").unique().rows() == [("Two", "one")]
    said = bench.command("review", bench.out, "--labels", filled(tmp_path / "open.csv", tmp_path / "done.csv", 1))
    assert "Disputed" not in said.out and sum(stored_labels(bench.out).values()) == 6
    assert prism_nb.corrected_scores(bench.out).annotators.row(0, named=True) == pair
    assert "No disagreement" in bench.command("review", bench.out, "--disagreements", tmp_path / "none.csv").out


def test_a_corrected_sheet_replaces_only_what_it_gave(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "other.csv", 9))
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "mine.csv", 5))
    prism_nb.draw_review_sheet(bench.out, tmp_path / "more.csv", sample=10)
    prism_nb.add_labels(bench.out, filled(tmp_path / "more.csv", tmp_path / "mine.csv", 1))
    assert adopted(bench.out) == {"mine": (6, 30), "other": (9, 20)}
    with pytest.warns(prism_nb.PrismWarning, match="changed 11 of the earlier labels of mine"):
        prism_nb.add_labels(bench.out, filled(blank, tmp_path / "mine.csv", 2, rows=12))
    assert adopted(bench.out) == {"mine": (3, 22), "other": (9, 20)}


def test_two_people_who_hand_back_sheets_of_one_name(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "a/sheet.csv", 5))
    said = bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "b/sheet.csv", 10)).err
    assert "second annotator, b/sheet" in said and "--annotator" in said
    bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "b/sheet.csv", 11))
    assert adopted(bench.out) == {"b/sheet": (11, 20), "sheet": (5, 20)}


def test_new_labels_clear_a_report_that_shows_the_old(bench, blank, tmp_path):
    (bench.out / "report").mkdir()
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "one.csv", 5))
    index = prism_nb.write_report(bench.out).index
    prism_nb.add_labels(bench.out, tmp_path / "one.csv")
    assert index.exists()
    assert "was cleared" in bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "two.csv", 9)).err
    assert not index.exists()


def test_released_labels_are_one_annotators(tmp_path):
    out = unpack("chat", tmp_path)
    before = json.loads((out / "review/labels.json").read_text())
    prism_nb.add_labels(out, tmp_path / "sheet.csv")
    assert list(stored_annotators(out)) == ["unnamed"]
    prism_nb.add_labels(out, filled(tmp_path / "sheet.csv", tmp_path / "second.csv", 3))
    assert stored_annotators(out)["unnamed"].labels == before
    assert prism_nb.corrected_scores(out).annotators["claims"].to_list() == [24]


@pytest.mark.parametrize("text", ["😀" * 40_000, "no line break " * 9000, "=1+1\n" * 20_000])
def test_no_cell_is_too_long_and_no_text_is_lost(text):
    lines = spilled(["question", "note"], [{"question": text}, {"question": "short"}]).decode("utf-8-sig")
    header, long, short = csv.reader(lines.splitlines(keepends=True))
    assert header[:2] == ["question", "question_2"] and header[-1] == "note" and "".join(short) == "short"
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in long) <= 32_767
    assert "".join(cell.removeprefix("'") for cell in long) == text
