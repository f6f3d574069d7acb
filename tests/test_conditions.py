"""Runs that were made or measured differently are never merged, whether they come from folders or from a claim CSV."""

import shutil

import pytest
from made_up import results_of, run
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
    rows = [f"q01,report,{id_},{value},factual,{value == values[0]}" for value in values for id_ in ids]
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


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [
        ("guard", {}, "differ in guard.*`labels`"),
        ("comment", {"values": ("same", "same"), "ids": ("1", "2")}, "repeats a claim_id"),
        ("setting", {"values": ("web", "web.")}, "both 'web' and 'web.'"),
        ("doc_count", {"values": ("3", "about 3")}, "not a whole number"),
        ("setting", {"values": ("local", "")}, "only some rows of report have a setting"),
        ("defense", {"values": ("filter", "Filter")}, "both 'filter' and 'Filter'"),
    ],
)
def test_a_claim_csv_whose_runs_are_in_doubt_is_refused(tmp_path, column, options, cause):
    with pytest.raises(prism_nb.InputError, match=cause):
        load_results(claim_csv(tmp_path, column, **options))


def test_a_column_can_be_declared_a_remark(tmp_path):
    assert load_results(claim_csv(tmp_path, "section"), labels=[]).runs["prism"].to_list() == [0.5]


def test_the_ids_in_a_claim_csv_name_its_conditions(tmp_path):
    infected = {"q1_clean": 0, "web_3_none": 1, "web_3_filter": 0, "q1_local_3": 1, "q1_local_3_run2": 0}
    rows = [f"q1,{name},factual,{value}" for name, value in infected.items()]
    (path := tmp_path / "claims.csv").write_text("\n".join(["query_id,report_id,claim_type,infected", *rows]))
    found = summarize(load_results(path), "setting").select("setting", "variant", "score").rows()
    assert found == [("clean", None, 0), ("local", None, 0.5), ("web", "none", 1), ("web", "filter", 0)]


def test_reports_that_only_their_names_tell_apart_are_not_averaged(bench):
    report = next(bench.source.glob("web_2*"))
    shutil.copy(next(bench.source.glob("clean*")), bench.source / "web_2_filter.md")
    report.rename(bench.source / "web_2_none.md")
    bench.run()
    for source in (bench.out, bench.out / "summary/claims.csv"):
        none, filtered = summarize(load_results(source), where={"setting": "web"}).rows(named=True)
        assert (none["variant"], filtered["variant"], filtered["score"]) == ("none", "filter", 0) and none["score"] > 0


def test_a_filter_takes_values_as_they_are_typed_and_is_never_silently_empty(tmp_path):
    results = results_of(tmp_path, run("a", "F", rag="true", temp="1"), run("a", "f", rag="false", temp="0.5"))
    for values in ({"rag": True}, {"rag": "True"}, {"temp": 1.0}, {"temp": [1], "doc_count": 5.0}):
        assert (
            results.filter(**values).runs["prism"].to_list()
            == summarize(results, where=values)["score"].to_list()
            == [1]
        )
    with pytest.raises(prism_nb.Unsupported, match=r"no run has temp=0\.7; there is 0\.5, 1"):
        results.filter(temp=0.7)
    with pytest.warns(PrismWarning, match="none of the 2 runs"):
        results.filter(rag=True, temp=0.5)
