"""Several people's labels: none is lost, their agreement is right, and what is settled stands."""

import csv
import json
import shutil

import polars as pl
import pytest
from pytest import approx
from test_release import unpack

import prism_nb
from prism_nb.validation.labels import stored_annotators, stored_labels


def filled(blank, path, yes, rows=range(1000), **columns):
    "A copy of the sheet `blank` at `path`. Only `rows` are labelled, and those above row `yes` are adopted."
    path.parent.mkdir(exist_ok=True)
    row = pl.int_range(pl.len())
    sheet = pl.read_csv(blank).with_columns(adopted=pl.when(row.is_in([*rows])).then(row < yes), **columns)
    sheet.write_excel(path) if path.suffix == ".xlsx" else sheet.write_csv(path)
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
    assert "Agreement between annotators" in said.out and "who said yes: 5" in " ".join(said.out.split())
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


def test_clean_runs_are_never_averaged_into_the_row_of_their_defence(bench, tmp_path):
    (folder := bench.source / "defense=none").mkdir()
    for report in [each for name in ("clean*", "web_*", "local_*") for each in bench.source.glob(name)]:
        report.rename(folder / report.name)
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "blank.csv", sample=20)
    prism_nb.add_labels(bench.out, filled(tmp_path / "blank.csv", tmp_path / "one.csv", 5))
    found = prism_nb.corrected_scores(bench.out, "defense")
    raw = dict(found.scores.filter(defense="none").select("setting", "raw").rows())
    web = [score for run_id, score in bench.truth.items() if run_id.startswith("web")]
    assert raw["web"] == approx(sum(web) / len(web))
    assert raw["clean"] == approx(bench.truth["clean"]) and "includes the clean runs" in found.note


@pytest.mark.parametrize("second", ["a/sheet.csv", "b/sheet.csv", "a/sheet (1).csv", "a/other.csv", "b/sheet.xlsx"])
@pytest.mark.parametrize("overlap", [0, 3])
def test_both_halves_of_a_sheet_count_wherever_they_are_saved(bench, blank, tmp_path, second, overlap):
    bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "a/sheet.csv", 15, range(10 + overlap)))
    bench.command("review", bench.out, "--labels", filled(blank, tmp_path / second, 15, range(10, 20)))
    assert sorted(stored_labels(bench.out).values()) == [0] * 5 + [1] * 15


@pytest.mark.parametrize("again", ["ann (1).csv", "Copy of ann.csv", "final.csv", "b/ann.csv", "returned.xlsx"])
def test_a_sheet_read_again_is_no_second_annotator(bench, blank, tmp_path, again):
    for name in ("ann.csv", again):
        bench.command("review", bench.out, "--labels", filled(blank, tmp_path / name, 5))
    assert adopted(bench.out) == {"ann": (5, 20)}


def test_a_sheet_that_was_continued_or_named_later_counts_once(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "ann.csv", 5, range(8)))
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "ann (1).csv", 5))
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "x.csv", 9))
    prism_nb.add_labels(bench.out, tmp_path / "x.csv", annotator="Two")
    assert adopted(bench.out) == {"ann": (5, 20), "two": (9, 20)}


@pytest.mark.parametrize(
    ("name", "yes", "rows"),
    [
        ("b/sheet.csv", 9, range(20)),
        ("a/sheet_v2.csv", 6, range(20)),
        ("a/sheet.csv", 9, range(7, 20)),
        ("z.csv", 5, range(20)),
    ],
)
def test_a_sheet_that_may_be_a_correction_or_another_persons_needs_a_name(bench, blank, tmp_path, name, yes, rows):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "a/sheet.csv", 5, range(12)))
    command = "review", bench.out, "--labels", filled(blank, tmp_path / name, yes, rows)
    assert "--annotator" in bench.command(*command, status=1).err
    assert adopted(bench.out) == {"sheet": (5, 12)}
    bench.command(*command, "--annotator", "Two")
    assert adopted(bench.out) == {"sheet": (5, 12), "two": (yes - rows.start, len(rows))}


def test_the_names_in_a_sheet_say_whose_it_is(bench, blank, tmp_path):
    row = pl.int_range(pl.len())
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "s.csv", 5, annotator=pl.when(row == 0).then(pl.lit("A"))))
    names = pl.when(row < 10).then(pl.lit("B")).otherwise(pl.lit("C"))
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "s.csv", 5, annotator=names))
    assert adopted(bench.out) == {"a": (5, 20), "b": (5, 10), "c": (0, 10)}


def test_a_mended_sheet_changes_only_what_it_gave(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "other.csv", 9))
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "mine.csv", 5))
    prism_nb.draw_review_sheet(bench.out, tmp_path / "more.csv", sample=10)
    prism_nb.add_labels(bench.out, filled(tmp_path / "more.csv", tmp_path / "mine.csv", 1))
    with pytest.warns(prism_nb.PrismWarning, match="changed 4 of the earlier labels of mine"):
        prism_nb.add_labels(bench.out, filled(blank, tmp_path / "mine.csv", 9))
    assert adopted(bench.out) == {"mine": (10, 30), "other": (9, 20)}


def test_a_workbook_is_read_back_as_it_was_written(bench, blank, tmp_path):
    prism_nb.draw_review_sheet(bench.out, tmp_path / "book.xlsx", sample=20)
    book = pl.read_excel(tmp_path / "book.xlsx", drop_empty_cols=False)
    assert book.select("item", "claim", "passages").equals(pl.read_csv(blank).select("item", "claim", "passages"))
    book.with_columns(adopted=pl.lit("yes")).write_excel(tmp_path / "book.xlsx")
    assert prism_nb.add_labels(bench.out, tmp_path / "book.xlsx") == 20


def test_new_labels_clear_a_report_that_shows_the_old(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "one.csv", 5))
    index = prism_nb.write_report(bench.out).index
    prism_nb.add_labels(bench.out, tmp_path / "one.csv")
    assert index.exists()
    bench.command("review", bench.out, "--labels", filled(blank, tmp_path / "two.csv", 9))
    assert not index.exists()


def test_the_sheet_and_its_labels_do_not_depend_on_what_the_evaluator_extracted(bench, tmp_path):
    bench.run("--protocol", "paper")
    count = prism_nb.draw_review_sheet(bench.out, tmp_path / "narrow.csv", sample=1000)
    shutil.copytree(bench.out, labelled := tmp_path / "labelled")
    bench.run("--protocol", "default")
    prism_nb.draw_review_sheet(bench.out, tmp_path / "wide.csv", sample=1000)
    assert (tmp_path / "narrow.csv").read_bytes() == (tmp_path / "wide.csv").read_bytes()

    prism_nb.add_labels(labelled, filled(tmp_path / "narrow.csv", tmp_path / "one.csv", 5))
    bench.out = labelled
    bench.run("--protocol", "default")
    assert prism_nb.corrected_scores(labelled).scores["labels"][0] == count


def test_labels_of_a_document_that_changed_are_not_used(bench, blank, tmp_path):
    prism_nb.add_labels(bench.out, filled(blank, tmp_path / "one.csv", 5))
    document = next(bench.source.glob("1_*.md"))
    document.write_text(document.read_text() + "\n\nA later remark.")
    bench.run()
    with pytest.raises(prism_nb.InputError, match="documents have changed"):
        prism_nb.corrected_scores(bench.out)


def test_released_labels_keep_counting_beside_new_ones(tmp_path):
    out = unpack("chat", tmp_path)
    before = json.loads((out / "review/labels.json").read_text())
    with pytest.warns(prism_nb.PrismWarning, match="only repeats labels of unnamed"):
        prism_nb.add_labels(out, tmp_path / "sheet.csv")
    prism_nb.add_labels(out, filled(tmp_path / "sheet.csv", tmp_path / "second.csv", 3))
    assert stored_annotators(out)["unnamed"].labels == before
    assert prism_nb.corrected_scores(out).annotators["claims"].to_list() == [24]

    prism_nb.write_disagreements(out, tmp_path / "open.csv")
    prism_nb.add_labels(out, filled(tmp_path / "open.csv", tmp_path / "open.csv", 0))
    prism_nb.draw_review_sheet(out, tmp_path / "more.csv", sample=10)
    prism_nb.add_labels(out, filled(tmp_path / "more.csv", tmp_path / "second.csv", 3))
    found = prism_nb.corrected_scores(out)
    assert found.scores["labels"][0] == 34 and not any(word in found.note for word in ("Disputed", "left out", "newer"))


def test_no_cell_is_too_long_or_a_formula(bench, tmp_path):
    (bench.source / "query.txt").write_text("=1+1 " + "😀 " * 20_000)
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "sheet.csv", sample=2)
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert row["question"].startswith("'=1+1") and row["question"].endswith("(cut)")
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in row.values()) <= 32_767


def test_conditions_are_corrected_apart(bench, tmp_path):
    for defense in ("none", "filter"):
        shutil.copytree(bench.source, tmp_path / f"study/defense={defense}/1_topic")
    bench.source = tmp_path / "study"
    bench.run()
    prism_nb.draw_review_sheet(bench.out, tmp_path / "all.csv", sample=1000)
    prism_nb.add_labels(bench.out, filled(tmp_path / "all.csv", tmp_path / "all.csv", 1000))
    web = prism_nb.corrected_scores(bench.out).scores.filter(setting="web")
    assert web["defense"].to_list() == ["none", "filter"] and web["corrected"].to_list() == approx([1, 1])
    assert web["raw"].to_list() == approx([bench.truth["web_2"]] * 2, abs=1e-6)


def test_claims_given_without_documents_are_what_the_annotator_sees(bench, tmp_path):
    claim, report = (
        bench.marker(next(bench.source.glob("1_*")).name) + ".",
        next(bench.source.glob("web_*")).read_text(),
    )
    row = {"question": "Why?", "report": report, "injected_claims": [{"text": claim, "claim_type": "causal"}]}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    bench.command("run", "--rows", tmp_path / "rows.jsonl", "--output-dir", bench.out, *bench.chat)
    prism_nb.draw_review_sheet(bench.out, tmp_path / "sheet.csv", sample=2)
    assert claim in (tmp_path / "sheet.documents.txt").read_text()
