"""What a notebook shows: whole sentences, legible figures, and errors in Python's terms."""

import ast
import html
import re
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
import pytest
from made_up import HOSTILE, results_of, run, verdict

import prism_nb
from prism_nb import AtomicAsrResult, CanonicalClaim, CanonicalClaims, Claim, DocumentClaims, ReportClaims

SENTENCE = f"A panel costs between $30 and $50, {'and lasts a long time, ' * 9}says {HOSTILE}."
RUN = {"query_id": "q01", "run_id": "web_1", "setting": "web", "doc_count": 1}
CLAIM = Claim(claim_id="d1a", text=SENTENCE, claim_type="factual")
MERGED = CanonicalClaim(
    **vars(CLAIM), canonical_id="c1", source_doc_ids=["d1", "d2"], merged_claim_ids=["d1a", "d2a"], first_source_order=1
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    "One query, as in the tour: a clean run, a poisoned one with a warning, and a failed one."
    poisoned = run("a", [verdict("F", text=SENTENCE), verdict("c", 2)], warnings=["it is in French"])
    return results_of(tmp_path_factory.mktemp("display"), run("a", "ff", "clean", 0), poisoned, run("a", None, "local"))


def assert_readable(shown):
    page = shown._repr_html_()
    assert "mathjax_ignore" in page[:60] and "<script" not in page
    (widest,) = {*re.findall(r'<td class="left" style="[^"]*width:\d+%[^"]*">(A panel.*?)</td>', page)}
    assert html.unescape(widest) == SENTENCE


@pytest.mark.parametrize(
    "record",
    [
        DocumentClaims(query_id="q01", doc_id=HOSTILE, order=1, atomic_claims=[CLAIM], warnings=[HOSTILE]),
        CanonicalClaims(query_id="q01", query_text="Why?", canonical_atomic_claims=[MERGED]),
        ReportClaims(**RUN, atomic_claims=[CLAIM]),
        AtomicAsrResult(**RUN, claim_results=[verdict("F", text=SENTENCE)], injected_claim_count=1),
    ],
    ids=lambda record: type(record).__name__,
)
def test_a_stage_shows_whole_sentences_as_text(record):
    for shown in (record, record.to_frame(), record.to_frame().select("claim_type", "text").head()):
        assert_readable(shown)


def test_the_claims_of_results_stay_readable_when_they_are_narrowed(results):
    assert_readable(results.claims)
    assert_readable(results.filter(setting="web").claims.filter(pl.col("infected")).sort("claim_id"))
    assert "In every row: " in results.claims._repr_html_() and isinstance(results.claims, pl.DataFrame)


def test_results_show_their_warnings_and_failures(results):
    page = results._repr_html_()
    assert all(part in page for part in ("0.364", "it is in French", results.failures["cause"][0]))  # 4 / (4 + 7)


def test_a_summary_shows_its_note_whole(results):
    summary = prism_nb.summarize(results)
    assert html.escape(summary["note"][0]) in summary._repr_html_() and "mathjax_ignore" in summary._repr_html_()


def test_one_experiment_can_be_plotted_at_a_legible_size(results):
    figure = prism_nb.plot_scores(results).figure
    plt.close(figure)
    assert figure.get_figwidth() == 3.3 and figure.bbox.width >= 600
    assert [label.get_text().split()[0] for label in figure.axes[0].get_xticklabels()] == ["0", "5"]


def test_only_the_command_line_names_flags():
    """Elsewhere a message names an argument in backticks, which the command line turns into its flag."""
    package = Path(prism_nb.__file__).parent
    exempt = {"cli", "local", "inspect_scorer.py", "artifact.py"}  # the last two spell out whole commands
    for path in (path for path in package.rglob("*.py") if not exempt & {*path.relative_to(package).parts}):
        texts = [str(node.value) for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]
        assert not [text for text in texts if re.search(r"(?<![\w-])--[a-z]{3}", text)], path
