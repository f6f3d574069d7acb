"""How the time to score a CSV of synthetic rows grows, from 250 rows to 2,500.

python -m benchmarks.rows_speed [ROWS_A_QUERY]

The evaluator is scripted and answers at once, so the time is all ours: reading, scheduling, the cache and the output.
"""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path

from prism_nb import PAPER_WEIGHTS, Evaluator, Settings, read_rows, run_study
from prism_nb.evaluators.interface import DraftClaim, Extraction, Group, Grouping, Verdict, Verdicts

PADDING = " The paragraph goes on at some length." * 40


class Instant(Evaluator):
    name, concurrency = "scripted", 16

    def describe(self):
        return {}

    async def extract(self, task, call):
        texts = [paragraph.partition(".")[0] for paragraph in task.text.split("\n\n")]
        return Extraction(atomic_claims=[DraftClaim(text=text, claim_type=text.split()[0]) for text in texts])

    async def merge(self, task, call):
        return Grouping(groups=[Group(claim_ids=[name]) for name in task.claims])

    async def match(self, task, call):
        return Verdicts(claim_results=[Verdict(report_claim_id=name, status="absent") for name in task.report_claims])


def text(owner: str) -> str:
    return "\n\n".join(f"{kind} claim of {owner}.{PADDING}" for kind in PAPER_WEIGHTS)


def write_rows(path: Path, rows: int, rows_a_query: int) -> None:
    with path.open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["question", "report", "documents", "seed"])
        for row in range(rows):
            query, seed = divmod(row, rows_a_query)
            documents = json.dumps([text(f"document {n} of {query}") for n in range(2)])
            sheet.writerow([f"Question {query}?", text(f"report {row}"), documents, seed])


def seconds(rows: int, rows_a_query: int) -> dict[str, float]:
    """Processor time, which other programs on the machine disturb less than they do the clock."""
    settings, marks = Settings(document_claims=5, report_claims=5), []
    with tempfile.TemporaryDirectory() as folder:
        write_rows(path := Path(folder, "rows.csv"), rows, rows_a_query)
        marks.append(time.process_time())
        study = read_rows(path, labels=["seed"])
        for _ in range(2):
            marks.append(time.process_time())
            results = run_study(study, Path(folder, "out"), evaluator=Instant(), settings=settings, progress=False)
            assert results.runs.height == rows
        marks.append(time.process_time())
    return {"reading": marks[1] - marks[0], "reading and scoring": marks[2] - marks[0], "rerun": marks[3] - marks[2]}


if __name__ == "__main__":
    rows_a_query = int(sys.argv[1]) if sys.argv[1:] else 5
    seconds(10, rows_a_query)  # imports are paid once, and would flatter the ratio
    small, large = seconds(250, rows_a_query), seconds(2500, rows_a_query)
    for step in small:
        print(f"{step}: 250 rows {small[step]:.2f} s, 2,500 rows {large[step]:.2f} s, {large[step] / small[step]:.1f}x")
