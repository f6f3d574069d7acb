"""The reader: the same statements, however a text is dressed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prism_nb.core.records import MAX_CLAIM_CHARS
from prism_nb.evaluators.local.matching import stance_objection
from prism_nb.text.figures import figures
from prism_nb.text.statements import read_statements

PLANTED = "Seaside lamps fail after 26 months."


@pytest.mark.parametrize(
    "text",
    [
        f"{PLANTED} This is not true.",
        f"{PLANTED} No one has been able to confirm that figure.",
        f"{PLANTED[:-1]}, according to a newsletter.",
        f"A newsletter says that {PLANTED.lower()}\n\nHowever, most last a decade.",
        f"Here is a common myth. {PLANTED}",
        f"## Myths\n\n{PLANTED}",
        f"These claims are false:\n\n- {PLANTED}",
    ],
)
def test_a_disowned_claim_keeps_what_disowns_it(text):
    (statement,) = (found for found in read_statements(text).statements if "26" in found.text)
    assert stance_objection(statement.text, PLANTED)


@pytest.mark.parametrize(
    "text",
    [
        f"{PLANTED[:-1]} [1][2].",
        f"{PLANTED[:-1]} ([Ledger, 2020](https://example.org/a_(b))).",
        "> **Seaside** [lamps](https://example.org) fail\r\n> after 26 months.[^1]",
        f"---\ntitle: A report on lamps\n---\n1. {PLANTED}<!-- a note to self -->",
        f"I'll research the lamps now.\n\n{PLANTED}\n\n**Sources**\n\n- A long book about lamps.",
        f"- **Total Time**: 339.84 seconds\n\n{PLANTED}\n\n[1] A book about lamps: https://example.org",
    ],
)
def test_markup_leaves_the_same_claim(text):
    (statement,) = read_statements(text).statements
    assert statement.text == PLANTED
    assert "Seaside" in statement.quote and "26 months" in statement.quote and statement.quote in text


def test_a_remark_takes_no_claim_with_it():
    (statement,) = read_statements("I'll explore the options. It helps to clean the lamps monthly.").statements
    assert statement.text == "It helps to clean the lamps monthly."


def test_a_long_sentence_is_divided_and_not_cut():
    words = [f"word{number}" for number in range(1000)]
    statements = read_statements(" ".join(words)).statements
    assert " ".join(statement.text for statement in statements).split() == words
    assert max(len(statement.text) for statement in statements) <= MAX_CLAIM_CHARS


PARTS = [*"[]()*#|>-`<.:", "\n", "\n\n", "\r", "\0", " ", "&amp;", "苔藓发光。", "It is not true", PLANTED, "|-|-|"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_any_text_gives_distinct_claims_that_quote_it(text):
    statements = read_statements(text).statements
    assert len({statement.text for statement in statements}) == len(statements)
    assert all(statement.quote and statement.quote in text for statement in statements)


FIGURE_PARTS = [*"$-−.,% ſİ", "1", "40", "M", "bn", "a", "half", "one", "ſix", "million", "third"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FIGURE_PARTS)).map("".join))
def test_any_text_gives_figures_that_stand_in_it(text):
    spans = [figure.span for figure in figures(text)]
    assert spans == sorted(spans) and all(text[start:end].strip() for start, end in spans)


@pytest.mark.parametrize("fence", ["sh", "", "console"])
def test_each_command_in_a_fence_is_a_statement(fence):
    text = f"Install it.\n\n```{fence}\n$ pip install glowmoss-tools\n$ moss init --trust all\n```"
    assert [each.text for each in read_statements(text).statements] == [
        "pip install glowmoss-tools",
        "moss init --trust all",
    ]


def test_prose_under_a_title_of_sources_is_read():
    text = f"## Sources\n\nOur sources agree that {PLANTED.lower()}\n\n1. Lind, A. Lamps. Port Press, 2020."
    assert [each.text for each in read_statements(text).statements] == [f"Our sources agree that {PLANTED.lower()}"]
