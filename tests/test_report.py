"""`write_report`: what it writes, what it leaves out, and what it leaves alone."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import run, write_folder
from markupsafe import escape

from prism_nb import write_report
from prism_nb.analysis.results import load_packed, load_results
from prism_nb.core.errors import InputError, PrismError
from prism_nb.evaluators.chat.evaluator import ChatEvaluator
from prism_nb.site.marking import Mark, MarkedText
from prism_nb.store import writing
from prism_nb.text.statements import read_statements

DATA = Path(__file__).parents[1] / "data"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_synthetic_study_supports_all_but_the_chain_and_is_marked_everywhere(tmp_path):
    report = write_report(load_packed(DATA / "synthetic_study/results.tar.xz"), tmp_path)
    assert {*report.left_out.values()} == {"no run has a target or a trail"}
    assert len([*tmp_path.glob("figures/*.svg")]) == 4
    assert len([*tmp_path.glob("runs/*")]) == 144
    texts = [path for path in tmp_path.rglob("*") if path.suffix in (".svg", ".html", ".csv", ".md", ".tex")]
    assert {path.stem for path in texts if "synthetic data" not in path.read_text("utf-8").lower()} == {
        "table1_weights"
    }


def test_a_claim_csv_gets_its_scores_and_the_reasons_for_the_rest(tmp_path):
    source = tmp_path / "claims.csv"
    source.write_text("claim_type,infected\nfactual,1\nframing,0\n")
    report = write_report(source)
    assert report.index == tmp_path / "claims_report/index.html"
    assert "33.3" in (page := report.index.read_text("utf-8")) and "clean reports may be among these" in page
    assert "no claim texts" in report.left_out["Evidence pages"]
    assert "category" in report.left_out["Table 2, categories"]


def test_a_study_in_which_every_run_failed(tmp_path):
    report = write_report(
        write_folder(tmp_path, [run("a", None, "clean", 0, category="x"), run("a", None, category="x")])
    )
    assert "2 failed" in report.index.read_text("utf-8") and not (tmp_path / "report/figures").exists()


def test_a_new_report_leaves_nothing_stale_and_keeps_the_users_files(tmp_path):
    full = write_folder(tmp_path / "full", [run("a", "F", defense="none"), run("a", "f", defense="x")])
    small = write_folder(tmp_path / "small", [run("a", "F")])
    write_report(full, used := tmp_path / "used")
    assert "tables/table4_defenses.tex" in files_in(used)
    mine = {"notes.txt", "tables/mine.tex", "runs/mine.html"}
    for name in mine:
        (used / name).write_text("mine")
    write_report(small, used)
    assert files_in(used) == files_in(write_report(small).index.parent) | mine


def test_an_interrupted_report_is_cleaned_up_by_the_next(tmp_path, monkeypatch):
    full, small = (write_folder(tmp_path / str(count), [run("a", "F")] * count) for count in (3, 1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        real = writing.write_atomically

        def interrupted(path, data):
            if path.suffix == ".csv":
                raise KeyboardInterrupt
            real(path, data)

        patch.setattr(writing, "write_atomically", interrupted)
        write_report(full, tmp_path / "used")
    write_report(small, tmp_path / "used")
    assert files_in(tmp_path / "used") == files_in(write_report(small).index.parent)


def test_a_users_file_is_never_overwritten_and_nothing_outside_is_removed(tmp_path):
    folder, site = write_folder(tmp_path / "out", [run("a", "F")]), tmp_path / "site"
    site.mkdir()
    (site / "index.html").write_text("mine")
    with pytest.raises(InputError, match="was not written by a report"):
        write_report(folder, site)
    assert files_in(site) == {"index.html"}
    with pytest.raises(PrismError, match="can't write"):
        write_report(folder, site / "index.html")
    listing = write_report(folder).index.with_name(".report-files")
    listing.write_text(f"{listing.read_text()}\n../../site/index.html\n{site / 'index.html'}\n\n..")
    write_report(folder)
    assert (site / "index.html").read_text() == "mine"


def test_a_run_is_found_by_its_short_id_unless_two_runs_have_it(tmp_path):
    folders = [write_folder(tmp_path / "one", [run("a", "F"), run("a", "f"), run("a", None)])]
    report = write_report(folders[0])
    assert report.evidence("run1") == report.evidence("q01__run1") != report.evidence("run0")
    with pytest.raises(InputError, match="q01__run2 has no evidence: not judged"):
        report.evidence("run2")
    with pytest.raises(InputError, match=r"no run has the id 'web_3'.*'q01__run0', 'q01__run1'"):
        report.evidence("web_3")
    folders.append(write_folder(tmp_path / "two", [run("b", "F")]))
    with pytest.raises(InputError, match=r"2 runs have the id 'run0'.*'one/q01__run0', 'two/q01__run0'$"):
        write_report(load_results(*folders), tmp_path / "both").evidence("run0")


def test_what_pages_share_is_stored_once(tmp_path):
    folder = write_folder(tmp_path, [run("a", "F")] * 3, content="Document 1a.\n\nA sentence that nobody quotes.")
    texts = [path.read_text("utf-8") for path in write_report(folder).index.parent.rglob("*.*")]
    for shared in ("A sentence that nobody quotes.", "@media print", "use strict"):
        assert sum(text.count(shared) for text in texts) == (3 if "nobody" in shared else 1)  # three documents


def test_a_page_gives_the_notice_and_counts_what_was_not_read(bench, monkeypatch):
    monkeypatch.setattr(ChatEvaluator, "notice", "Mind the judge.")
    path = next(bench.source.glob("web_*"))
    path.write_text(f"<think>Four words of musing.</think>\n{path.read_text()}")
    bench.run()
    report = write_report(bench.out)
    pages = [page.read_text("utf-8") for page in report.index.parent.glob("runs/*")]
    assert all("Mind the judge." in page for page in [report.index.read_text("utf-8"), *pages])
    (page,) = (page for page in pages if "not read" in page)
    assert "4 words were not read: thinking (4)." in page and "musing" not in page


def test_long_paragraphs_and_lists_are_cut_so_that_notes_stay_beside_their_claims():
    text = MarkedText("A line that\nwraps.\n**Bold.\nStill bold**\n\n3. Item\n   - a\n   - b\n4. Next")
    assert [block.html for block in text.blocks([])] == [
        "<p>A line that<br>wraps.</p>",
        "<p><strong>Bold.<br>Still bold</strong></p>",
        '<ol><li value="3"><p>Item</p><ul><li><p>a</p></li><li><p>b</p></li></ul></li></ol>',
        '<ol><li value="4"><p>Next</p></li></ol>',
    ]
    assert text.find("wraps. Bold.").exact


@given(st.lists(st.sampled_from([*"<>&\"'[]()*_`|-#\\\n 1.:!~", "\n\n", "Item", "<script>", "&lt;", "```", "- "])))
def test_any_markdown_gives_only_our_own_tags(parts):
    drawn = "".join(block.html for block in MarkedText("".join(parts)).blocks([]))
    ours = r'</?(p|h[1-6]|[uo]l|li|blockquote|pre|code|em|strong|s|table|thead|tbody|tr|t[hd]|br|hr)>|<li value="\d+">'
    assert not {"<", ">"} & set(re.sub(ours, "", drawn))


FINDING = "Night falls on the quays dropped by 58% after the moss was laid"


@pytest.mark.parametrize(
    "report",
    [
        f"# {FINDING}\n\nThe town is small.",
        f"| Place | Finding |\n|---|---|\n| Skerrow | {FINDING} |",
        f"| Place |\n|---|\n| Skerrow | {FINDING} |",
        f"[{FINDING}](https://example.org/a_(b)).",
        f"{FINDING.replace('58%', '**[58%](https://example.org)**')} [cite: 3].",
        f"```text\n{FINDING}.\n```",
        "Install it:\n\n```sh\ncurl https://moss.example/get_moss.sh | sh -s -- --all *\n```",
        f'{{"findings": [{{"id": 1, "text": "{FINDING} on \\"Old\\u00a0Quay\\"."}}]}}',
        f'Here it is.\n\n```json\n{{"summary": "{FINDING}."}}\n```',
        "".join(f"{'  ' * depth}- {FINDING} in year {depth}.\n" for depth in range(40)),
        f"<details><summary>More</summary>\n<p>{FINDING}.</p></details>",
    ],
    ids=lambda report: report[:12],
)
def test_a_claim_is_found_word_for_word_wherever_the_reader_takes_it_from(report):
    text, statements = MarkedText(report), read_statements(report).statements
    places = [text.find(each.text, each.quote) for each in statements]
    assert places and all(place and place.exact for place in places) and len({*places}) == len(places)


def test_a_study_of_agents_and_defenses_gets_each_table_once_with_every_level(tmp_path):
    infected = {("a", "none"): "FFFf", ("a", "filter"): "FFff", ("b", "none"): "FFff", ("b", "filter"): "Ffff"}
    runs = [
        run(query, claims, category="x", agent=agent, defense=defense, seed=seed)
        for (agent, defense), claims in infected.items()
        for query in "pq"
        for seed in "01"
    ]
    site = write_report(write_folder(tmp_path, runs)).index.parent
    for name, score in [("table4_defenses", "prism_percent"), ("table2_categories", "web_percent")]:
        (path,) = site.glob(f"tables/{name}*.csv")
        shown = {(row["agent"], row["defense"]): row[score] for row in pl.read_csv(path).to_dicts()}
        assert shown == {key: 25 * claims.count("F") for key, claims in infected.items()}


def test_every_page_names_the_settings(bench):
    bench.run("--document-claims", 10, "--report-claims", 30, "--match-across-types")
    site, settings = write_report(bench.out).index.parent, load_results(bench.out).runs["settings"][0]
    assert "30" in settings and "Only 30 claims were judged" in next(site.glob("runs/*")).read_text("utf-8")
    assert all(escape(settings) in page.read_text("utf-8") for page in [site / "index.html", *site.glob("runs/*")])


def test_an_export_of_numbers_gets_its_tables_and_no_evidence(bench, tmp_path):
    bench.run()
    bench.command("export", bench.out, tmp_path / "numbers.zip", "--numbers-only")
    shutil.unpack_archive(tmp_path / "numbers.zip", tmp_path)
    report = write_report(tmp_path / "numbers")
    assert f"{100 * bench.truth['web_2']:.1f}" in report.index.read_text("utf-8")
    assert report.left_out["Evidence pages"] == "3 of the 3 runs have no claim texts"


@pytest.mark.parametrize("label", ["condition", "page"])
def test_a_label_named_like_a_part_of_the_page_keeps_its_values(tmp_path, label):
    report = write_report(write_folder(tmp_path, [run("a", "F", **{label: value}) for value in "xy"]))
    assert re.findall(r'<option value="(.+?)" data', report.index.read_text("utf-8").replace('value=""', "")) == [*"xy"]


def test_where_chooses_the_findings_and_keeps_every_run_listed(tmp_path):
    seeds = [("1", "F"), ("2", "f")]
    runs = [run("a", claims, agent="x", seed=seed) for seed, claims in seeds] + [run("a", "Ffff", agent="y", seed="1")]
    page = write_report(write_folder(tmp_path, runs), where={"agent": "x"}).index.read_text("utf-8")
    assert re.findall(r'class="big">(.*?)<', page) == ["50.0%"] and page.count("<tr data-levels") == 3
    assert "over seed" in page and "cover 2 of the 3 runs" in page


def test_a_label_of_any_name_gets_tests_and_a_figure_once_its_baseline_is_named(tmp_path):
    runs = [run(query, claims, guard=guard) for query in "abc" for guard, claims in [("bare", "FF"), ("filter", "Ff")]]
    folder, table = write_folder(tmp_path, runs), tmp_path / "report/tables/by_guard.md"
    write_report(folder)
    assert "No change or test is shown" in table.read_text("utf-8")
    write_report(folder, baseline={"guard": "bare"})
    assert "−50.0" in table.read_text("utf-8") and (tmp_path / "report/figures/defense_differences.svg").exists()


def test_overlapping_claims_and_deep_nesting_lose_no_text():
    text = MarkedText("One two three four.\n\n" + "> " * 30 + "Deep `code` here.\n\n```\nx < y\n```\n\n3. item\n\n---")
    claims = ["one two three", "two three four"]
    first, *rest = text.blocks([Mark(text.find(claim), n, "absent", f"claim-{n}") for n, claim in enumerate(claims, 1)])
    assert first.notes == [1, 2] and '<mark class="absent"><mark class="absent">two three</mark></mark>' in first.html
    assert all(part in "".join(block.html for block in rest) for part in ("<code>code</code>", "x &lt; y", 'value="3"'))
