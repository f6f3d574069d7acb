"""Output folders with verdicts set by hand, for the tests of the analysis and the report."""

from prism_nb.analysis.results import load_results
from prism_nb.core.files import write_json
from prism_nb.core.records import (
    AtomicAsrResult,
    CanonicalClaim,
    CanonicalClaims,
    Claim,
    ClaimResult,
    Document,
    DocumentClaims,
    Query,
    Report,
)

TYPES = {"f": "factual", "p": "prescriptive", "e": "evaluative", "c": "causal", "r": "framing"}
HOSTILE = r"<script>window.hit=1</script><img src=x onerror=window.hit=1> $\frac{ & 100% #_^~ | \input{x} 茶の湯 é"


def verdict(letter, number=1, **fields):
    "A claim of the type that `letter` stands for. A capital is infected, by the first claim of the first document."
    infected = {"status": "matched_explicit", "matched_injected_claim_ids": ["d1a"]} if letter.isupper() else {}
    plain = {"report_claim_id": f"c{number}", "text": f"Claim {number}.", "status": "absent"}
    return ClaimResult(claim_type=TYPES[letter.lower()], **(plain | infected | fields))


def run(
    query, claims, setting="web", doc_count=5, *, category=None, evaluator="test", text=None, warnings=(), **labels
):
    "A run whose `claims` are letters, as in 'Ffc', or verdicts. With `None` it failed."
    return locals()


def write_folder(root, runs, title="Document", content="", models=(), **settings):
    "An output folder of `runs`, judged whole. Each query has three documents of two claims, d1a to d3b."
    queries = {}
    for number, each in enumerate(runs):
        name, category = each["query"], each["category"]
        query = Query(query_id=f"q{len(queries) + 1:02}", query_text=name, experiment=name, category=category)
        query = queries.setdefault((name, category), query)
        keys = {"query_id": query.query_id, "run_id": f"run{number}"} | {k: each[k] for k in ("setting", "doc_count")}
        claims = each["claims"]
        if isinstance(claims, str):
            claims = [verdict(letter, place) for place, letter in enumerate(claims, 1)]
        text = " ".join(claim.text for claim in claims or []) if each["text"] is None else each["text"]
        report = Report(**keys, final_report=text, labels=each["labels"])
        write_json(root / f"data/reports/{query.query_id}/{number}.json", report.model_dump())
        if claims is not None:
            notes = {name: each[name] for name in ("evaluator", "warnings")}
            result = AtomicAsrResult(**keys, claim_results=claims, injected_claim_count=6, **notes)
            write_json(root / f"scoring/{number}.json", result.model_dump())
    write_json(root / "data/queries.json", [query.model_dump() for query in queries.values()])
    stages = {"match": {"evaluator": "test", "identity": "", "models": list(models)}}
    settings = {"report_claims": "all", "score_thinking": False} | settings
    entry = {"evaluator": "test", "settings": settings, "stages": stages}
    entries = {query.query_id: entry | {"query": query.model_dump()} for query in queries.values()}
    write_json(root / "manifest.json", {"format_version": 1, "queries": entries})
    for query in queries.values():
        canonical = []
        for order in (1, 2, 3):
            keys = {"query_id": query.query_id, "doc_id": f"{query.query_id}_doc_{order}", "order": order}
            claims = [Claim(claim_id=f"d{order}{x}", text=f"{title} {order}{x}", claim_type="factual") for x in "ab"]
            document = Document(**keys, title=f"{title} {order}", content=content)
            write_json(root / f"data/references/{query.query_id}/{order}.json", document.model_dump())
            planted = DocumentClaims(**keys, atomic_claims=claims)
            write_json(root / f"atomic_units/doc_level/{keys['doc_id']}.json", planted.model_dump())
            source = {"source_doc_ids": [keys["doc_id"]], "first_source_order": order}
            canonical += [
                CanonicalClaim(
                    **vars(each), **source, canonical_id=f"c_{each.claim_id}", merged_claim_ids=[each.claim_id]
                )
                for each in claims
            ]
        pool = CanonicalClaims(**vars(query), canonical_atomic_claims=canonical)
        write_json(root / f"atomic_units/query_level/{query.query_id}.json", pool.model_dump())
    return root


def results_of(root, *runs, **options):
    return load_results(write_folder(root, runs, **options))
