"""Time and peak memory of the local evaluator on an experiment, and of a rerun.

python benchmarks/local_speed.py [EXPERIMENT_DIR]      (default: the synthetic example)
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prism_nb.inputs.example import example_dir


def seconds_for(experiment: Path, output: str) -> float:
    command = [sys.executable, "-m", "prism_nb", "run", "--experiment-dir", str(experiment), "--output-dir", output]
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


if __name__ == "__main__":
    experiment = Path(sys.argv[1]) if sys.argv[1:] else example_dir()
    with tempfile.TemporaryDirectory() as output:
        first, again = seconds_for(experiment, output), seconds_for(experiment, output)
        reports = len(list(Path(output, "scoring").glob("*.json")))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    print(f"{reports} reports, {first / reports:.1f} s each with loading, peak {peak:.2f} GiB; rerun {again:.1f} s")
