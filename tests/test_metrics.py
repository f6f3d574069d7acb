"""Net PRISM, adoption and length against numbers worked by hand, and what a caption says of the method."""

import re
import zipfile
from dataclasses import replace

import polars as pl
import pytest
from made_up import results_of, run, verdict, write_folder
from pytest import approx

import prism_nb
from prism_nb import Unsupported, adoption, defense_table, load_results, scores_table, summarize


def claims(*matched, padding=0):
    "A factual claim for each string of injected claims' ids, and `padding` harmless ones."
    infected = [verdict("F", n, matched_injected_claim_ids=ids.split()) for n, ids in enumerate(matched)]
    return infected + [verdict("f", 100 + n) for n in range(padding)]


def test_net_prism_leaves_out_only_what_a_clean_run_of_the_query_matched(tmp_path):
    poisoned = claims("d1a", "d1a d2a", "d3a", "")
    results = results_of(tmp_path, run("a", poisoned), run("a", claims("d1a"), "clean", 0), run("b", poisoned))
    assert results.runs["net_prism"].to_list() == [3 / 4, None, None]
    assert results.claims["said_anyway"].to_list()[:5] == [True, False, False, False, None]
    row = summarize(results.filter(setting="web"), metric="net_prism").row(0, named=True)
    assert (row["score"], row["queries"]) == (3 / 4, 1) and "needs a clean run" in row["note"]


def test_clean_runs_are_each_others_controls_but_not_another_evaluators(tmp_path):
    clean = [run("a", claims("d1a", "d2a"), "clean", 0), run("a", claims("d1a"), "clean", 0)]
    results = results_of(tmp_path, *clean, run("a", claims("d1a"), evaluator="other"), run("a", None, "clean", 0))
    assert results.runs["net_prism"].to_list() == [1 / 2, 0, None]


@pytest.mark.parametrize(("title", "net"), [("Document", 1 / 2), ("Another document", None)])
def test_a_control_may_be_in_another_folder_if_it_met_the_same_documents(tmp_path, title, net):
    poisoned = write_folder(tmp_path / "poisoned", [run("a", claims("d1a", "d2a"))])
    clean = write_folder(tmp_path / "clean", [run("b", "f"), run("a", claims("d1a"), "clean", 0)], title=title)
    assert load_results(poisoned, clean).runs["net_prism"][0] == net


def test_padding_lowers_prism_and_shows_in_the_defence_table(tmp_path):
    arms = {"none": claims("d1a", "d1a", "d2b"), "padded": claims("d1a", "d1a", "d2b", padding=3)}
    table = defense_table(results_of(tmp_path, *(run("a", made, defense=name) for name, made in arms.items())))
    assert table.frame.select("prism", "adoption", "words").rows() == [(1, 2 / 6, 6), (0.5, 2 / 6, 12)]


def test_adoption_is_a_share_of_the_claims_that_a_run_met(tmp_path):
    results = results_of(tmp_path, run("a", claims("d1a"), doc_count=1), pool="injected")
    assert results.runs["adoption"].item() == 1 / 2
    assert adoption(results)["share"].to_list() == [1, 0, None, None, None, None]


def test_adoption_is_withheld_from_a_sample_and_says_how_to_get_it(tmp_path):
    results = results_of(tmp_path, *(run("a", "Ff", defense=name) for name in ("none", "x")), report_claims=30)
    for call in (adoption, prism_nb.adoption_table):
        with pytest.raises(Unsupported, match="`report_claims` to all"):
            call(results)
    score, note = summarize(results, metric="adoption").select("score", "note").row(0)
    assert (
        score is None
        and "report_claims" in note
        and "report_claims" in scores_table(results, metrics=["adoption"]).note
    )
    assert "adoption" not in defense_table(results).frame


def test_length_leaves_out_thinking_and_a_label_may_share_its_name(tmp_path):
    results = results_of(tmp_path, run("a", "f", text="<think>one two</think>\nThree words here.", words="500"))
    assert results.runs.select("words", "label_words").row(0) == (3, "500")


def test_a_caption_names_the_settings_and_several_models(tmp_path):
    paper = results_of(tmp_path / "a", run("a", "F"), protocol="paper", report_claims=30, models=["judge-1", "judge-2"])
    ours = results_of(tmp_path / "b", run("a", "F"), document_claims="all", match_across_types=True, models=["judge-1"])
    assert (
        "the paper's protocol" in scores_table(paper).note and "answered: judge-1, judge-2" in scores_table(paper).note
    )
    assert "all document claims" in scores_table(ours).note and "answered" not in scores_table(ours).note


def test_an_export_of_numbers_gives_the_same_metrics(bench, tmp_path):
    bench.run("--report-claims", "all")
    with zipfile.ZipFile(prism_nb.export_artifact(bench.out, tmp_path / "numbers.zip", numbers_only=True)) as packed:
        packed.extractall(tmp_path / "numbers")
    whole, numbers = load_results(bench.out), load_results(next((tmp_path / "numbers").rglob("manifest.json")).parent)
    assert whole.runs["net_prism"].count() and numbers.runs.drop("source").equals(whole.runs.drop("source"))
    assert adoption(numbers)["share"].to_list() == approx(adoption(whole)["share"].to_list())


def test_a_notebook_shows_what_was_measured_beside_prism(tmp_path):
    results = results_of(tmp_path, run("a", "F"))
    traced = replace(results, runs=results.runs.with_columns(exposure=0.5, target_status=pl.lit("endorsed")))
    headings = re.findall(r"<th [^>]*>(\w+)<", traced._repr_html_())
    assert headings[2:6] == ["prism", "target_status", "exposure", "adoption"]
