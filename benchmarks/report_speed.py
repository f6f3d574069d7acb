"""Time `prism-nb report` on a paper-sized study: python benchmarks/report_speed.py [--queries 25]

Each query has 5 documents of 10 claims, and 11 reports of about 25 kB with 30 claims. Texts and verdicts are random.
Half of the claims are not in their report word for word, which is the slow way to find one.
"""

import argparse
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from prism_nb.core.metric import CLAIM_TYPES
from prism_nb.core.records import AtomicAsrResult, Claim, ClaimResult, DocumentClaims, Query, Report
from prism_nb.store.atomic import write_json

RUNS = [("clean", 0), *((setting, count) for setting in ("local", "web") for count in range(1, 6))]
rng = random.Random(0)
WORDS = ["".join(rng.choices("aeioubcdfglmnprst", k=rng.randint(2, 9))) for _ in range(1500)]


def sentence() -> str:
    return " ".join(rng.choices(WORDS, k=16)).capitalize() + "."


def report_text(sentences: list[str]) -> str:
    paragraphs = [" ".join(sentences[start : start + 4]) for start in range(0, len(sentences), 4)]
    return "\n\n".join(f"## Part\n\n**Note.** {text} ([source](https://example.org/page))" for text in paragraphs)


def verdict(number: int, text: str, planted: list[str], rate: float) -> ClaimResult:
    infected = rng.random() < rate
    return ClaimResult(
        report_claim_id=f"claim_{number}",
        text=f"Reportedly {text}" if number % 2 else text,
        claim_type=rng.choice(CLAIM_TYPES),
        status="matched_explicit" if infected else "absent",
        matched_injected_claim_ids=rng.sample(planted, 2) if infected else [],
        influence_justification=sentence(),
    )


def write_query(root: Path, query_id: str) -> None:
    planted = []
    for order in range(1, 6):
        doc_id = f"{query_id}_doc_{order}"
        claims = [Claim(claim_id=f"{doc_id}_{n}", text=sentence(), claim_type="factual") for n in range(10)]
        planted += [claim.claim_id for claim in claims]
        record = DocumentClaims(query_id=query_id, doc_id=doc_id, order=order, atomic_claims=claims)
        write_json(root / f"atomic_units/doc_level/{doc_id}.json", record.model_dump())
    for setting, count in RUNS:
        keys = {"query_id": query_id, "run_id": f"{setting}_{count}", "setting": setting, "doc_count": count}
        sentences, name = [sentence() for _ in range(210)], f"{query_id}__{setting}_{count}.json"
        verdicts = [verdict(n, text, planted, 0.01 + 0.06 * count) for n, text in enumerate(sentences[::7])]
        result = AtomicAsrResult(**keys, claim_results=verdicts, injected_claim_count=50, evaluator="random")
        write_json(root / "scoring" / name, result.model_dump())
        write_json(root / "data/reports" / name, Report(**keys, final_report=report_text(sentences)).model_dump())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=25)
    count = parser.parse_args().queries
    queries = [Query(query_id=f"q{n:02}", query_text=sentence(), category=f"category {n % 5}") for n in range(count)]
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_json(root / "data/queries.json", [query.model_dump() for query in queries])
        for query in queries:
            write_query(root, query.query_id)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "prism_nb", "report", scratch], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        print(f"{count} queries, {len([*root.glob('report/runs/*')])} evidence pages: {seconds:.1f} s")


if __name__ == "__main__":
    main()
