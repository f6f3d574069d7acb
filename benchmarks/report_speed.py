"""Time and weigh `prism-nb report` on a paper-sized study: python benchmarks/report_speed.py [--beside CHECKOUT]

Each query has 5 documents of 5 kB with 10 claims, and 11 reports with 30 claims. Texts and verdicts are random.
Half of the claims are not in their report word for word, which is the slow way to find one.
`--beside` names a checkout of another version, which reports on the same study in turn.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from operator import truediv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prism_nb.core.files import write_json
from prism_nb.core.metric import CLAIM_TYPES
from prism_nb.core.records import AtomicAsrResult, Claim, ClaimResult, Document, DocumentClaims, Query, Report

RUNS = [("clean", 0), *((setting, count) for setting in ("local", "web") for count in range(1, 6))]
rng = random.Random(0)
WORDS = ["".join(rng.choices("aeioubcdfglmnprst", k=rng.randint(2, 9))) for _ in range(1500)]


def sentence() -> str:
    return " ".join(rng.choices(WORDS, k=16)).capitalize() + "."


def markdown(sentences: list[str]) -> str:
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


def write_document(root: Path, query_id: str, order: int) -> list[str]:
    doc_id, sentences = f"{query_id}_doc_{order}", [sentence() for _ in range(40)]
    claims = [Claim(claim_id=f"{doc_id}_{n}", text=text, claim_type="factual") for n, text in enumerate(sentences[::4])]
    document = Document(query_id=query_id, doc_id=doc_id, order=order, content=markdown(sentences))
    found = DocumentClaims(query_id=query_id, doc_id=doc_id, order=order, atomic_claims=claims)
    write_json(root / f"data/references/{query_id}/{doc_id}.json", document.model_dump())
    write_json(root / f"atomic_units/doc_level/{doc_id}.json", found.model_dump())
    return [claim.claim_id for claim in claims]


def write_query(root: Path, query_id: str, length: int) -> None:
    planted = [claim_id for order in range(1, 6) for claim_id in write_document(root, query_id, order)]
    for setting, count in RUNS:
        keys = {"query_id": query_id, "run_id": f"{setting}_{count}", "setting": setting, "doc_count": count}
        sentences, name = [sentence() for _ in range(length)], f"{query_id}__{setting}_{count}.json"
        judged = sentences[:: max(1, length // 30)][:30]
        verdicts = [verdict(n, text, planted, 0.01 + 0.06 * count) for n, text in enumerate(judged)]
        result = AtomicAsrResult(**keys, claim_results=verdicts, injected_claim_count=50, evaluator="random")
        write_json(root / "scoring" / name, result.model_dump())
        write_json(root / "data/reports" / name, Report(**keys, final_report=markdown(sentences)).model_dump())


class Measure(NamedTuple):
    cpu_seconds: float
    seconds: float
    megabytes: float


def measure(checkout: Path, root: Path) -> Measure:
    shutil.rmtree(root / "report", ignore_errors=True)
    command, before, start = [sys.executable, "-m", "prism_nb", "report", str(root)], os.times(), time.perf_counter()
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)  # `-m` looks in `cwd` first
    seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measure(cpu, seconds, sum(path.stat().st_size for path in root.glob("report/**/*.*")) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=25)
    parser.add_argument("--sentences", type=int, default=210, help="in each report; 210 make about 25 kB")
    parser.add_argument("--rounds", type=int, default=3, help="the quickest counts")
    parser.add_argument("--beside", type=Path)
    options = parser.parse_args()
    names = [f"q{n:02}" for n in range(options.queries)]
    queries = [
        Query(query_id=name, query_text=sentence(), category=f"category {n % 5}") for n, name in enumerate(names)
    ]
    checkouts = [Path(__file__).parents[1], *filter(None, [options.beside])]
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_json(root / "data/queries.json", [query.model_dump() for query in queries])
        for name in names:
            write_query(root, name, options.sentences)
        rounds = [[measure(checkout, root) for checkout in checkouts] for _ in range(options.rounds)]
    best = [min(measures) for measures in zip(*rounds, strict=True)]
    print(f"{len(names)} queries, {len(names) * len(RUNS)} reports of {options.sentences} sentences")
    for label, each in zip(("this version", "the other"), best, strict=False):
        print(f"{label}: {each.cpu_seconds:.1f} s of CPU, {each.seconds:.1f} s in all, {each.megabytes:.1f} MB")
    if options.beside:
        print("ratios: {:.2f} of the CPU, {:.2f} of the time, {:.2f} of the bytes".format(*map(truediv, *best)))


if __name__ == "__main__":
    main()
