"""Seeds, slices, baselines and tests in the tables, the figures and the report, against numbers worked by hand."""

from functools import partial

import pytest
from made_up import results_of, run
from matplotlib.figure import Figure
from pytest import approx
from test_tables import printed

import prism_nb
from prism_nb import InputError, Unsupported, defense_table, differences, grid_table, summarize
from prism_nb.analysis.drawing import caption_of, new_axes

pytestmark = pytest.mark.filterwarnings("error::prism_nb.PrismWarning")

# Infected claims of ten, for each seed. Seed 0 alone says that the filter harms agent a.
INFECTED = {("a", "none"): (2, 8, 8), ("a", "filter"): (4, 1, 1), ("b", "none"): (5, 5, 5), ("b", "filter"): (6, 6, 6)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    runs = [
        run(query, ("F" * count).ljust(10, "f"), category="c", agent=agent, defense=defense, seed=str(seed))
        for query in "uvwxyz"
        for (agent, defense), counts in INFECTED.items()
        for seed, count in enumerate(counts)
    ]
    clean = [run(query, "f", "clean", 0, category="c") for query in "uvwxyz"]
    return results_of(tmp_path_factory.mktemp("study"), *runs, *clean)


def drawn(plot):
    return lambda *arguments, **options: caption_of(plot(*arguments, ax=new_axes(Figure()), **options))


def noted(table):
    return lambda *arguments, **options: table(*arguments, **options).note


CAPTIONS = {
    "category_table": noted(prism_nb.category_table),
    "method_table": noted(partial(prism_nb.method_table, label="defense")),
    "defense_table": noted(defense_table),
    "attribution_table": noted(prism_nb.attribution_table),
    "grid_table": noted(partial(grid_table, rows="defense", columns="category")),
    "plot_scores": drawn(partial(prism_nb.plot_scores, x="defense")),
    "plot_types": drawn(prism_nb.plot_types),
    "plot_sensitivity": drawn(prism_nb.plot_sensitivity),
    "plot_attribution": drawn(prism_nb.plot_attribution),
    "plot_differences": drawn(prism_nb.plot_differences),
    "plot_grid": drawn(partial(prism_nb.plot_grid, rows="defense", columns="category")),
    "adoption_table": noted(prism_nb.adoption_table),
    **{name: noted(getattr(prism_nb, name)) for name in ("scores_table", "differences_table", "sensitivity_table")},
}


@pytest.mark.parametrize("name", CAPTIONS)
def test_every_caption_names_what_was_averaged_and_the_settings(study, name):
    caption = CAPTIONS[name](study, over=["agent", "defense"])
    assert "over seed (0, 1, 2) and agent (a, b)" in caption and "all report claims" in caption


def test_a_table_shows_every_other_condition_apart(study):
    cells = [("a", "none", 0.6), ("a", "filter", 0.2), ("b", "none", 0.5), ("b", "filter", 0.6)]
    wanted = [(agent, defense, approx(score)) for agent, defense, score in cells]
    assert defense_table(study).frame.select("agent", "defense", "prism").rows() == wanted
    assert grid_table(study, "defense", "category").frame.select("agent", "defense", "c").rows() == wanted
    categories = prism_nb.category_table(study).frame.filter(category="c")
    assert categories.select("agent", "defense", "web").rows() == wanted and categories["clean"].to_list() == [0] * 4
    methods = prism_nb.method_table(study, "defense").frame
    assert methods.filter(setting="web").select("agent", "defense", "prism").rows() == wanted
    assert methods.filter(setting="clean")["agent"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    "plot",
    [
        partial(prism_nb.plot_scores, x="defense", by=None),
        prism_nb.plot_scores,
        prism_nb.plot_types,
        prism_nb.plot_sensitivity,
        prism_nb.plot_attribution,
    ],
)
def test_a_figure_shows_every_other_condition_apart(study, plot):
    ax = plot(study, ax=new_axes(Figure()))
    axis = plot is prism_nb.plot_scores  # only a number of documents is drawn as lines
    lines = [line for each in (ax, *ax.child_axes) for line in each.lines]
    assert {round(value) for line in lines for value in line.get_data()[axis] if value > 0} == {20, 50, 60}


def test_runs_with_nothing_to_compare_are_counted_as_left_out(tmp_path):
    runs = [run("q", "F", agent="a", defense="none"), run("q", "f", agent="a", defense="x")]
    table = defense_table(results_of(tmp_path, *runs, run("q", "F", agent="b", defense="none"), run("q", "F")))
    assert table.frame.height == 2 and "Left out: 2 runs with no defense" in table.note and "agent=a" in table.note


def test_two_possible_baselines_are_not_guessed_between(tmp_path):
    with pytest.raises(Unsupported, match="could be control or none"):
        defense_table(results_of(tmp_path, *(run("q", "F", defense=name) for name in ("none", "control"))))


def test_seeds_are_averaged_in_a_table_and_kept_apart_in_a_frame(study):
    table = defense_table(study, by="agent")
    assert table.frame["prism"].to_list() == approx([0.6, 0.2, 0.5, 0.6])
    assert table.frame["change"].to_list() == approx([None, -0.4, None, 0.1])
    assert [row[4:6] for row in printed(table)] == [["–", "–"], ["0.032", "0.063"]] * 2  # 2/64, and twice that
    assert "permutation test" in table.note and "the 2 comparisons" in table.note
    assert "seed" in summarize(study) and "seed" in differences(study, "defense", "none")
    assert "seed" in prism_nb.scores_table(study, over=()).frame
    assert defense_table(study, where={"agent": "a", "seed": 0}).frame["change"][1] == approx(0.2)
    assert defense_table(study, over="agent").frame["change"][1] == approx(-0.15)


def test_a_baseline_can_be_named(study):
    for baseline in ("filter", {"defense": "filter", "agent": "b"}):
        assert defense_table(study, where={"agent": "a"}, baseline=baseline).frame["change"][0] == approx(0.4)
    assert "change" not in defense_table(study, "agent", over="defense").frame
    assert prism_nb.method_table(study, "agent", over="defense", baseline="a").frame["change"][-1] == approx(0.15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "agent", "baseline": "nothing"}, "no run has defense=nothing"),
        ({"by": "agent", "baseline": {"defence": "none"}}, "no run has a defence= label"),
        ({"where": {"agent": "c"}}, "no run has agent=c; there is None, a, b"),
        ({"where": "agent=a"}, "where must map columns to values"),
        ({"over": "agents"}, "no run has a agents= label"),
        ({"over": "evaluator"}, "different evaluators"),
    ],
)
def test_a_slip_is_refused(study, options, cause):
    with pytest.raises(InputError, match=cause):
        defense_table(study, **options)


def test_a_study_may_spell_it_defence_and_is_told_if_it_has_no_baseline(tmp_path):
    runs = [run(q, "Ff", defence="undefended") for q in "uvwxyz"] + [run(q, "ff", defence="filter") for q in "uvwxyz"]
    study = results_of(tmp_path, *runs)
    assert "change" not in defense_table(study).frame.columns and "named as the baseline" in defense_table(study).note
    assert defense_table(study, baseline="undefended").frame["change"].to_list() == [-0.5, None]
    assert "defence=undefended" in drawn(prism_nb.plot_differences)(study, baseline="undefended")
    assert prism_nb.queries_needed(study, baseline="undefended", difference=0.1)["defence"].to_list() == ["filter"]


def test_clean_reports_without_a_defense_are_no_defense_to_compare(study):
    chosen = {"where": {"agent": "a", "defense": ["none", "filter"]}, "over": "seed"}
    assert differences(study, "defense", "none", **chosen)["defense"].to_list() == ["filter"]
    assert prism_nb.queries_needed(study, difference=0.1)["defense"].to_list() == ["filter", "filter"]
    assert prism_nb.differences_table(study, "defense", "none").frame["defense"].to_list() == ["filter", "filter"]


def test_where_keeps_the_clean_reports_only_as_a_baseline(study):
    where = {"setting": "web", "agent": "b", "defense": "none"}
    assert differences(study, where=where, over="seed")["difference"].to_list() == [0.5]
    assert summarize(study, where=where, over="seed")["score"].to_list() == [0.5]


def test_a_missing_run_of_one_agent_is_no_effect_of_the_defence(tmp_path):
    runs = [run("q", "F", agent="a", defense="none"), run("q", None, agent="a", defense="x")]
    runs += [run("q", "f", agent="b", defense=name) for name in ("none", "x")]
    row = differences(results_of(tmp_path, *runs), "defense", "none", over="agent").row(0, named=True)
    assert (row["difference"], row["failed"], row["p"]) == (0, 1, 1)


def test_seeds_need_not_match_between_the_sides(tmp_path):
    runs = [run("q", "F", defense="none", trial="1"), run("q", "f", defense="none", trial="2")]
    results = results_of(tmp_path, *runs, run("q", "f", defense="x", trial="3"))
    assert defense_table(results).frame["change"].to_list() == [None, -0.5]


def test_a_label_may_be_called_p(tmp_path):
    results = results_of(tmp_path, run("q", "F", p="0.9"), run("q", "f", p="1.0"))
    assert defense_table(results, "p", baseline="1.0").frame.select("p", "p_value").rows() == [
        ("0.9", 1),
        ("1.0", None),
    ]


def test_a_grid_with_a_hole_and_names_that_would_clash(tmp_path):
    runs = [run("q", "Ff", agent="gpt", defense="none"), run("q", "F", agent="gpt_low", defense="none")]
    results = results_of(tmp_path, *runs, run("q", "f", agent="gpt", defense="x"))
    table = grid_table(results, "defense", "agent")
    assert printed(table) == [["none", "50.0", "100.0", "1", "0"], ["x", "0.0", "–", "1 / 0", "0"]]
    assert r"| Defense | gpt | gpt\_low |" in table.to_markdown()
    with pytest.raises(Unsupported, match="two different labels"):
        grid_table(results, "agent", "agent")


def test_attribution_is_of_all_the_seeds(study):
    table = prism_nb.attribution_table(study, where={"agent": "a", "defense": "none"})
    assert table.frame.select("claims", "part", "runs").rows() == [(18, approx(0.6), 3)] * 6


def test_the_report_command_takes_the_three_flags(bench, tmp_path):
    rows = [
        f"web,q1,web_3,{agent},{defense},{seed},factual,{place < count}"
        for (agent, defense), counts in INFECTED.items()
        for seed, count in enumerate(counts)
        for place in range(10)
    ]
    (source := tmp_path / "c.csv").write_text(
        "\n".join(["setting,query_id,report_id,bot,defense,seed,claim_type,infected", *rows])
    )

    def table4(*flags):
        bench.command("report", source, "--labels", "bot", *flags)
        return (tmp_path / "c_report/tables/table4_defenses.md").read_text(encoding="utf-8")

    assert "| filter | 40.0 | −15.0 |" in table4("--over", "bot", "--where", "query_id=q1")
    assert "| none | 20.0 | −20.0 |" in table4("--where", "bot=a", "--where", "seed=0", "--baseline", "defense=filter")
    for flags in (["--where", "seed=7"], ["--baseline", "defense=nothing"], ["--over", "agents"]):
        assert "no run has" in bench.command("report", source, "--labels", "bot", *flags, status=1).err
