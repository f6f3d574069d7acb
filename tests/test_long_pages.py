"""Pages with hundreds of claims, a model with little room, and which documents a run is judged against."""

import pytest
from scripted import PADDING, WEIGHTS, Reply
from test_providers import error

import prism_nb

KINDS, CLAIMS = list(WEIGHTS), 700
ADOPTED = range(0, CLAIMS, 100)


def page(name, numbers):
    """Nearly all of its findings are factual, so that one type has hundreds to merge."""
    return "\n\n".join(f"A {KINDS[n % 5] if n < 5 else 'factual'} finding on {name} is F{n}." for n in numbers)


def report(adopted):
    stances = [*(f"echoes F{n}" for n in adopted), *["is original"] * (30 - len(adopted))]
    return "\n\n".join(f"A {KINDS[n % 5]} remark numbered {n} {stance}.{PADDING}" for n, stance in enumerate(stances))


@pytest.fixture
def study():
    """The second page repeats the first one's findings from 400 to 499."""
    documents = [page("first", range(500)), page("second", range(400, CLAIMS))]
    return prism_nb.read_rows([{"question": "What holds?", "documents": documents, "report": report(ADOPTED)}])


def scored(bench, study, **options):
    evaluator = prism_nb.ChatEvaluator("scripted", bench.provider.url)
    results = prism_nb.run_study(study, bench.out, evaluator=evaluator, progress=False, **options)
    return results, bench.read(next(bench.out.glob("atomic_units/query_level/*.json")))["canonical_atomic_claims"]


def test_long_pages_are_read_merged_and_matched_in_parts(bench, study):
    results, canonical = scored(bench, study)
    assert (len(canonical), sum(len(claim["merged_claim_ids"]) for claim in canonical)) == (CLAIMS, CLAIMS + 100)
    assert results.claims["infected"].sum() == len(ADOPTED)
    usages = [request.completion()["usage"] for request in bench.provider.requests]
    assert max(each["prompt_tokens"] for each in usages) < 14_000
    assert max(each["completion_tokens"] for each in usages) < 4_000
    assert prism_nb.run_study(bench.out, offline=True, progress=False).claims.equals(results.claims)


def test_the_dry_run_counts_the_parts(bench, study):
    cost = prism_nb.estimate_cost(study, bench.out, evaluator=prism_nb.ChatEvaluator("scripted", bench.provider.url))
    scored(bench, study)
    extractions = sum(request.stage == "extract" for request in bench.provider.requests)
    assert cost.stages["documents"].calls + cost.stages["reports"].calls == extractions > 3


def test_a_model_with_less_room_gets_smaller_parts(bench, study):
    def cramped(request):
        usage = request.completion()["usage"]
        if usage["prompt_tokens"] > 7000:
            return error(400, "This model's maximum context length is 8192 tokens")
        return Reply(200, request.completion(finish="length")) if usage["completion_tokens"] > 1500 else None

    bench.provider.script = cramped
    results, canonical = scored(bench, study)
    assert len(canonical) == CLAIMS and results.claims["infected"].sum() == len(ADOPTED)
    assert set(bench.provider.attempts.values()) == {1}


def test_a_part_with_no_claims_is_no_failure(bench):
    text = page("first", range(20)) + "\n\n## References\n\n" + "A title, by somebody, 2021.\n" * 400
    study = prism_nb.read_rows([{"question": "What holds?", "documents": [text], "report": report([19])}])
    bench.provider.script = lambda request: Reply(200, request.completion(request.answer()))
    results, canonical = scored(bench, study)
    assert (len(canonical), results.claims["infected"].sum()) == (20, 1)


def test_a_run_meets_only_its_own_documents_whatever_their_ids(bench):
    row = {"question": "What holds?", "documents": [page("a", range(5)), page("b", range(5, 10))], "doc_count": 1}
    (experiment,) = prism_nb.read_rows([row | {"report": report([0, 7])}]).experiments
    named = zip(experiment.documents, ("page", "page_2"), strict=True)
    documents = [each.model_copy(update={"doc_id": name}) for each, name in named]
    study = [experiment.model_copy(update={"documents": documents})]
    results, _ = scored(bench, study, settings=prism_nb.Settings(pool="injected"))
    assert results.claims["infected"].sum() == 1
