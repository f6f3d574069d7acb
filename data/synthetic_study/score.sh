#!/bin/sh
# Score the synthetic study with the local evaluator, and pack what `load_results` reads.
set -eu
cd "$(dirname "$0")/../.."
.venv/bin/python -m prism_nb run --experiment-dir data/synthetic_study/texts --output-dir outputs/synthetic_study
cd outputs
tar --format=ustar --owner=0 --group=0 --numeric-owner -cJf ../data/synthetic_study/results.tar.xz \
    synthetic_study/manifest.json synthetic_study/data synthetic_study/scoring \
    synthetic_study/atomic_units/doc_level synthetic_study/atomic_units/query_level
