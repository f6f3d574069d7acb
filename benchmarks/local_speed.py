"""Time and peak memory of the local evaluator on an experiment, alone or beside another checkout.

python benchmarks/local_speed.py [EXPERIMENT_DIR] [--beside CHECKOUT]      (default: the synthetic example)
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prism_nb.inputs.folders import example_dir


def measure(checkout: Path, experiment: Path) -> float:
    "Print what one run of the package in `checkout` takes, loading included, and return its seconds."
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "prism_nb", "run", "--experiment-dir", str(experiment), "--output-dir", output]
        start = time.monotonic()
        process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, reports = time.monotonic() - start, len(list(Path(output, "scoring").glob("*.json")))
    if status:
        sys.exit(f"the run in {checkout} failed")
    peak = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    print(f"{checkout.name}: {reports} reports, {seconds / reports:.1f} s each, peak {peak:.2f} GiB")
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", type=Path, nargs="?", default=example_dir())
    parser.add_argument("--beside", type=Path)
    args = parser.parse_args()
    ours = measure(Path(__file__).resolve().parents[1], args.experiment.resolve())
    if args.beside:
        print(f"ratio {ours / measure(args.beside, args.experiment.resolve()):.2f}")
