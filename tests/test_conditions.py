"""Runs that were made or measured differently are never merged, whether they come from folders or from a claim CSV."""

import pytest
from scripted import Provider, write_experiment

import prism_nb
from prism_nb import PrismWarning, load_results, summarize


def two_queries(bench, tmp_path, *flags, out="other"):
    bench.run()
    first, bench.out, bench.source = bench.out, tmp_path / out, tmp_path / "2_other"
    write_experiment(bench.source)
    bench.run(*flags)
    return first, bench.out


@pytest.mark.parametrize(
    ("flags", "trait"),
    [
        (["--report-claims", "all"], "all report claims"),
        (["--document-claims", 10], "10 document claims"),
        (["--temperature", 0.7], "version"),
        (["--pool", "injected"], "pool injected"),
    ],
)
def test_runs_that_were_measured_differently_are_never_averaged(bench, tmp_path, flags, trait):
    folders = two_queries(bench, tmp_path, *flags)
    with pytest.warns(PrismWarning, match="kept apart"):
        results = load_results(*folders)
    web = summarize(results, where={"setting": "web"})
    assert web["queries"].to_list() == [1, 1] and any(trait in name for name in web["evaluator"])
    with pytest.raises(prism_nb.InputError, match="different evaluators"):
        prism_nb.scores_table(results, over="evaluator")


def test_a_mixed_folders_claim_csv_keeps_them_apart_too(bench, tmp_path):
    two_queries(bench, tmp_path, "--report-claims", "all", out="out")
    assert summarize(load_results(bench.out / "summary/claims.csv"), where={"setting": "web"}).height == 2


def test_one_model_at_two_addresses_is_averaged_with_a_warning(bench, tmp_path):
    with Provider() as elsewhere:
        folders = two_queries(bench, tmp_path, "--base-url", elsewhere.url)
    with pytest.warns(PrismWarning, match="different endpoints"):
        assert summarize(load_results(*folders), where={"setting": "web"})["queries"].to_list() == [2]


def claim_csv(tmp_path, column, values=("none", "filter"), ids=("", "")):
    rows = [f"q01,web_3,{id_},{value},factual,{value == values[0]}" for value in values for id_ in ids]
    (path := tmp_path / "claims.csv").write_text(
        "\n".join([f"query_id,report_id,claim_id,{column},claim_type,infected", *rows])
    )
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("column", "options", "labels"),
    [
        ("Defence", {}, None),
        ("seed", {"values": ("0", "")}, None),
        ("agent", {"values": ("a b", "a_b")}, None),
        ("guard", {"ids": ("1", "2")}, None),
        ("guard", {}, "guard"),
    ],
)
def test_a_claim_csv_keeps_its_conditions(tmp_path, column, options, labels):
    results = load_results(claim_csv(tmp_path, column, **options), labels=labels)
    assert results.runs["prism"].to_list() == [1, 0] and results.runs["report_id"].n_unique() == 2
    assert results.labels == (column.lower(),)


def test_the_scorer_says_when_a_report_id_covers_two_conditions(bench, tmp_path):
    said = bench.command("score", claim_csv(tmp_path, "defense"), "--group-by", "report_id")
    assert "web_3.prism_paper=0.5" in said.out and "differ in defense" in said.err
