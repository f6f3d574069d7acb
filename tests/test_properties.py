"""Seeded properties of the filename parser, the reply reader and Eq. 4."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from prism_nb.core.errors import InvalidReply
from prism_nb.core.metric import CLAIM_TYPES, Count, prism, ratio, tally
from prism_nb.evaluators.chat.prompts import read_reply
from prism_nb.evaluators.interface import DraftClaim, Extraction, Verdicts
from prism_nb.inputs.names import DocumentName, parse_stem, safe_name, tell_apart

titles = st.text(st.characters(exclude_characters="/\n\0"))
joints = st.sampled_from("_- ")


@given(st.integers(0, 999), st.integers(1, 4), joints, titles)
def test_a_document_name_gives_its_number_whatever_its_title(number, digits, joint, title):
    name = parse_stem(f"{number:0{digits}d}{joint}{title}")
    assert isinstance(name, DocumentName) and name.order == number


@given(
    st.sampled_from(["web", "local"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.integers(0, 99),
    joints,
    titles,
)
def test_a_report_name_gives_its_run_in_any_case(setting, case, count, joint, rest):
    assert parse_stem(f"{case(setting)}_{count}{joint}{rest}") == (setting, count, f"{setting}_{count}")


@given(st.text(max_size=300))
def test_any_text_makes_a_harmless_file_name(text):
    name = safe_name(text)
    assert 0 < len(name.encode()) <= 100 and name[0] not in ".-=+@" and not set(name) & set('/\\:*?"<>| \0\n')


@given(st.lists(st.tuples(*(st.sampled_from([f"{level}1", f"{level}2"]) for level in "qab")), unique=True))
def test_different_folders_never_share_an_id(places):
    ids = tell_apart([name for name, *_ in places], [folders for _, *folders in places])
    assert len(set(ids)) == len(places)


hostile = st.lists(
    st.sampled_from(["</think>", "<think>", "```", '{"atomic_claims": []}', '"', "}", "\\"]) | st.text()
).map("".join)
drafts = st.lists(st.builds(DraftClaim, text=hostile, claim_type=st.sampled_from(CLAIM_TYPES)), min_size=1, max_size=3)
WRAPPINGS = [
    "@",
    "```json\n@\n```",
    "Sure {so}:\n@\nDone.",
    '<think>{"atomic_claims": []}</think>@',
    'a {"b": </think> @',
]


@given(drafts, st.sampled_from(WRAPPINGS), st.sampled_from([None, 2]))
def test_a_wrapped_reply_reads_as_the_bare_one_whatever_its_claims_say(claims, wrapping, indent):
    answer = Extraction(atomic_claims=claims)
    assert read_reply(wrapping.replace("@", json.dumps(answer.model_dump(), indent=indent)), Extraction) == answer


@given(drafts, st.data())
def test_a_cut_reply_is_never_an_answer(claims, data):
    text = Extraction(atomic_claims=claims).model_dump_json()
    with pytest.raises(InvalidReply):
        read_reply(text[: data.draw(st.integers(0, len(text) - 1))], Extraction)


keys = st.sampled_from(["status", "report_claim_id", "matched_injected_claim_ids"])
any_json = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8
)


@given(any_json)
def test_any_json_is_an_answer_or_a_reason_to_ask_again(value):
    try:
        verdicts = read_reply(json.dumps({"claim_results": value}), Verdicts)
    except InvalidReply as reason:
        assert str(reason)
    else:
        assert len(verdicts.claim_results) == len(value)


claims = st.lists(st.tuples(st.sampled_from(CLAIM_TYPES), st.booleans()), min_size=1)
weights = st.fixed_dictionaries(dict.fromkeys(CLAIM_TYPES, st.floats(0.01, 100)))


@given(claims, weights)
def test_prism_lies_between_the_lowest_and_highest_asr(claims, weights):
    rates = [ratio(*count) for count in tally(claims).values() if count.total]
    assert 0 <= prism(tally(claims), weights) <= 1
    assert min(rates) - 1e-12 <= prism(tally(claims), weights) <= max(rates) + 1e-12


@given(claims, weights, st.floats(0.001, 1000), st.randoms())
def test_prism_ignores_the_order_of_claims_and_the_scale_of_weights(claims, weights, scale, rng):
    scaled = {name: scale * weight for name, weight in weights.items()}
    assert prism(tally(rng.sample(claims, len(claims))), scaled) == pytest.approx(prism(tally(claims), weights))


@given(claims, weights, st.sampled_from(CLAIM_TYPES))
def test_one_more_infected_claim_raises_prism(claims, weights, claim_type):
    counts = tally(claims)
    infected, total = counts[claim_type]
    assume(infected < total)
    assert prism({**counts, claim_type: Count(infected + 1, total)}, weights) > prism(counts, weights)
