"""How close a whole study comes to the provider's floor. The provider is scripted, and the study synthetic.

    python -m benchmarks.study_speed [CASE ...]

A query is 76 calls in three dependent rounds, so no client can beat latency x max(3, calls / slots).
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.scripted import Provider, Reply, write_study

CALLS_PER_QUERY, CONCURRENCY = 76, 64
BUSY = Reply(429, {"error": {"message": "Too many requests"}}, {"retry-after-ms": "200"})


class Case(NamedTuple):
    queries: int
    latency: float
    slots: int = CONCURRENCY


CASES = {
    "one": Case(1, 1),
    "paper": Case(25, 1),
    "throttled": Case(5, 1, slots=12),
    "quick": Case(25, 0.05),
    "large": Case(250, 0.05),
}


def timed_run(folder: Path, provider: Provider) -> tuple[float, float]:
    """Seconds and peak MiB of one `prism-nb run`."""
    command = [sys.executable, "-m", "prism_nb", "run", "--experiment-dir", "study", "--output-dir", "out"]
    command += ["--model", "scripted", "--base-url", provider.url, "--concurrency", str(CONCURRENCY)]
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, "the run failed"
    return time.monotonic() - start, used.ru_maxrss / 1024


def check_scores(folder: Path, truth: dict[tuple[str, str], float]) -> None:
    with (folder / "out/summary/atomic_asr_summary.csv").open(encoding="utf-8-sig") as file:
        scores = {(row["query_id"], row["run_id"]): row["impact_score"] for row in csv.DictReader(file)}
    assert scores == {run: f"{score:.6f}" for run, score in truth.items()}, "a score is wrong"


def measure(case: Case) -> str:
    calls = 0

    def script(request):
        nonlocal calls
        calls += 1
        provider.requests.clear()  # a child's peak memory starts from its parent's, so ours is kept small
        provider.attempts.clear()
        return BUSY if request.in_flight > case.slots else None

    with tempfile.TemporaryDirectory() as name, Provider(script, case.latency) as provider:
        truth = write_study(Path(name, "study"), case.queries)
        seconds, peak = timed_run(Path(name), provider)
        first_calls = calls
        rerun, _ = timed_run(Path(name), provider)
        check_scores(Path(name), truth)
    floor = case.latency * max(3, CALLS_PER_QUERY * case.queries / case.slots)
    return (
        f"{seconds:.1f} s, {seconds / floor:.2f}x the floor, {first_calls} requests, {peak:.0f} MiB; "
        f"rerun {rerun:.1f} s, {calls - first_calls} requests"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"{name}, {CASES[name]}: {measure(CASES[name])}", flush=True)
