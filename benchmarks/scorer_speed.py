"""The claim-CSV scorer against a plain `csv.DictReader` loop, on synthetic rows.

python -m benchmarks.scorer_speed [ROWS]
"""

import csv
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from prism_nb import PAPER_WEIGHTS, count_claims, prism


def write_claims(path: Path, rows: int) -> None:
    rng, types = random.Random(0), list(PAPER_WEIGHTS)
    with path.open("w") as file:
        file.write("query_id,report_id,claim_id,claim_type,infected\n")
        for row in range(rows):
            infected = "true" if rng.random() < 0.25 else "false"
            file.write(f"q{row // 330},r{row // 30},c{row % 30},{rng.choice(types)},{infected}\n")


def plain_loop(path: Path) -> float:
    total, infected = Counter[str](), Counter[str]()
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            claim_type = row["claim_type"].strip().lower()
            total[claim_type] += 1
            infected[claim_type] += row["infected"].strip().lower() in ("1", "1.0", "true", "yes", "y")
    weighted = [sum(PAPER_WEIGHTS[name] * count for name, count in side.items()) for side in (infected, total)]
    return weighted[0] / weighted[1]


def ours(path: Path) -> float | None:
    return prism(count_claims(path)["overall"])


def timed(score, path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    value = score(path)
    return time.perf_counter() - start, value


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
    with tempfile.TemporaryDirectory() as folder:
        write_claims(path := Path(folder, "claims.csv"), rows)
        slow, fast = ([timed(score, path) for _ in range(3)] for score in (plain_loop, ours))
    assert len({value for _, value in slow + fast}) == 1, "the scores differ"
    loop, scorer = (median(seconds for seconds, _ in runs) for runs in (slow, fast))
    print(f"{rows:,} rows, median of 3: DictReader {loop:.2f} s, scorer {scorer:.2f} s, {loop / scorer:.1f}x faster")
    print(f"The scorer's first call, which imports polars, took {fast[0][0]:.2f} s")
