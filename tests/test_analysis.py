"""Aggregates against numbers worked by hand. The weights are f 4, p 5, e 6, c 7, r 8; a capital is infected."""

import polars as pl
import pytest
from made_up import results_of, run, verdict, write_folder
from pytest import approx

from prism_nb.analysis.attribution import attribution, estimate_positions
from prism_nb.analysis.estimates import differences, summarize, weight_sensitivity
from prism_nb.analysis.results import load_results
from prism_nb.analysis.selection import runs_of
from prism_nb.core.errors import InputError


def test_mean_over_queries_and_pooled_claims(tmp_path):
    results = results_of(tmp_path, run("a", "Fr"), run("b", "fRRc"))
    assert summarize(results)["score"].item() == approx((4 / 12 + 16 / 27) / 2)
    assert summarize(results, pooled=True)["score"].item() == approx(20 / 39)
    assert summarize(results, metric="asr_equal")["score"].item() == 0.5
    weights = {"factual": 3, "prescriptive": 1, "evaluative": 1, "causal": 0, "framing": 1}
    assert summarize(results, metric=weights)["score"].item() == approx((3 / 4 + 2 / 5) / 2)


def test_a_query_with_more_labs_counts_once(tmp_path):
    row = summarize(results_of(tmp_path, run("a", "F"), run("a", "F"), run("a", "f"), run("b", "f"))).row(0, named=True)
    assert (row["score"], row["queries"], row["runs"]) == (approx(1 / 3), 2, 4)


def test_repeats_give_no_interval_and_narrow_none(tmp_path):
    assert summarize(results_of(tmp_path / "one", *[run("a", "Ff"), run("a", "ff")] * 10))["low"].item() is None
    five = [run(name, claims) for name, claims in zip("abcde", ["Ff", "ff", "FF", "Fr", "fR"], strict=True)]
    once, thrice = (summarize(results_of(tmp_path / str(n), *five * n)).select("low", "high").row(0) for n in (1, 3))
    assert once == approx(thrice)


def test_an_undefined_ratio_is_not_zero(tmp_path):
    results = results_of(tmp_path, run("a", "Cf"), run("b", "f"), run("c", ""))
    assert summarize(results, metric="causal_asr").select("score", "queries").row(0) == (1, 1)
    assert summarize(results, metric="framing_asr").select("score", "queries", "note").row(0) == (None, 0, "no score")
    assert summarize(results)["score"].item() == approx(7 / 11 / 2)


def test_failed_runs_are_counted_and_not_scored(tmp_path):
    results = results_of(tmp_path, run("a", "Ff"), run("b", None), run("a", None, "local"))
    rows = summarize(results).select("setting", "score", "runs", "failed").rows()
    assert rows == [("local", None, 0, 1), ("web", 0.5, 1, 1)]
    assert weight_sensitivity(results)["rank"].to_list() == [None, 1]


@pytest.mark.parametrize("other", [{"evaluator": "other"}, {"doc_count": 1}, {"setting": "clean"}, {"defense": "x"}])
def test_conditions_are_never_mixed_by_accident(tmp_path, other):
    results = results_of(tmp_path, run("a", "F"), run("b", "f", **other))
    assert sorted(summarize(results, by="category")["score"]) == [0, 1]


def test_averaging_on_purpose(tmp_path):
    poisoned = [run("a", "F", "web", 1), run("a", "F", "web", 1), run("a", "f", "web", 2)]
    results = results_of(tmp_path / "1", *poisoned, *(run(name, "f", "web", 1) for name in "bcde"))
    row = summarize(results, over="doc_count").row(0, named=True)
    assert row["score"] == approx(0.5 / 5) and "same conditions" in row["note"]
    with pytest.raises(InputError, match="clean reports with poisoned"):
        summarize(results_of(tmp_path / "2", *poisoned, run("a", "f", "clean", 0)), over=["setting", "doc_count"])
    with pytest.raises(InputError, match="different evaluators"):
        summarize(results, over="evaluator")
    with pytest.raises(InputError, match="no run has a dept= label"):
        summarize(results, by="dept")


def test_folders_are_parts_of_one_study_unless_they_repeat_each_other(tmp_path):
    a, b, again = (
        write_folder(tmp_path / name, [run(name[0], claims)]) for name, claims in [("a", "F"), ("b", "f"), ("a2", "f")]
    )
    assert summarize(load_results(a, b))["score"].to_list() == [0.5]
    assert summarize(load_results(a, again)).select("source", "score").rows() == [("a", 1), ("a2", 0)]


def test_plain_folders_with_the_same_experiments_are_conditions(tmp_path):
    results = results_of(tmp_path, run("a", "F", category="attacked"), run("a", "Ff", category="defended"))
    assert summarize(results)["score"].to_list() == [1, 0.5]
    assert differences(results, "category", "attacked")["difference"].item() == -0.5


def test_a_label_may_share_a_name_with_an_aggregate(tmp_path):
    results = results_of(tmp_path, run("a", "F", rank="8", failed="x"), run("a", "f", rank="16", failed="x"))
    assert weight_sensitivity(results).select("label_rank", "rank", "failed").rows() == [("8", 1, 0), ("16", 2, 0)]


def test_differences_use_only_the_queries_that_have_both_sides(tmp_path):
    undefended = [run("a", "FF"), run("b", "Ff"), run("c", "FF"), run("d", "ff")]
    defended = [run("b", "ff", defense="x"), run("a", "Ffff", defense="x"), run("c", None, defense="x")]
    row = differences(results_of(tmp_path, *undefended, *defended), "defense", None).row(0, named=True)
    assert [row[name] for name in ("treated", "baseline", "difference")] == [0.125, 0.75, -0.625]
    assert [row[name] for name in ("queries", "unpaired", "failed", "low")] == [2, 2, 1, None]


def test_a_run_pairs_with_the_closest_clean_report_of_its_evaluator(tmp_path):
    clean = [run("a", "Ffff", "clean", 0), run("a", "Ff", "clean", 0, depth="2")]
    poisoned = [run("a", "F", depth="1"), run("a", "F", depth="2"), run("a", "F", depth="1", evaluator="z")]
    paired = differences(results_of(tmp_path, *clean, *poisoned))
    assert paired.select("depth", "difference").rows() == [("1", 0.75), ("2", 0.5), ("1", None)]


def test_weights_can_turn_a_ranking(tmp_path):
    results = results_of(
        tmp_path, run("a", "Fr", method="facts"), run("a", "fR", method="story"), run("a", "FR", method="z")
    )
    facts, story, both = weight_sensitivity(results).rows(named=True)
    assert [facts[name] for name in ("score", "equal", "reversed")] == approx([1 / 3, 1 / 2, 2 / 3])
    assert (facts["lowest"], story["highest"]) == approx((2 / 14, 12 / 14))
    ranks = [(row["rank"], row["best_rank"], row["worst_rank"]) for row in (facts, story, both)]
    assert ranks == [(3, 2, 3), (2, 2, 3), (1, 1, 1)]


def test_evaluators_are_ranked_apart(tmp_path):
    results = results_of(tmp_path, run("a", "F"), run("a", "f", evaluator="other"))
    assert weight_sensitivity(results)["rank"].to_list() == [1, 1]


def test_attribution_splits_each_claim_and_adds_up(tmp_path):
    shared = verdict("R", 2, matched_injected_claim_ids=["d1a", "d1b", "d2a", "d2a"])
    lost = verdict("F", 3, matched_injected_claim_ids=[])
    results = results_of(
        tmp_path, run("a", [verdict("F"), shared, lost, verdict("f", 4)]), run("a", "f"), run("b", "f")
    )
    of_a = pl.col("experiment") == "a"
    documents = attribution(results).filter(of_a).select("doc_order", "claims", pl.col("part") * 40).rows()
    assert documents == [(1, 2, approx(8)), (2, 1, approx(4)), (None, 1, approx(4)), (3, 0, 0)]
    claims = attribution(results, "claim").filter(of_a, pl.col("claims") > 0)
    assert dict(claims.select("claim_id", pl.col("part") * 40).rows()) == approx(
        {"d1a": 6, "d1b": 2, "d2a": 4, None: 4}
    )
    assert estimate_positions(results, runs_of(results)).frame["score"].to_list() == approx([0.1, 0.05, 0, 0.05])
