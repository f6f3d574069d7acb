"""Coverage of the 95% intervals, in a seeded simulation. `pytest -s tests/test_intervals.py` prints the figures."""

import numpy as np
import pytest

from prism_nb.analysis.intervals import difference_interval, share_interval

STUDIES = {25: 4000, 10: 1000}
WEIGHTS = np.array([4, 5, 6, 7, 8])
CLAIMS = np.array([10, 4, 6, 6, 4])

# How easily each query is infected. All of a query's claims share it.
WORLDS = {
    "alike": lambda rng, size: np.full(size, 0.26),
    "spread": lambda rng, size: rng.beta(2, 5.5, size),
    "skewed": lambda rng, size: rng.beta(0.5, 4, size),
    "half zeros": lambda rng, size: rng.beta(2, 5, size) * (rng.random(size) < 0.5),
    "70% zeros": lambda rng, size: rng.beta(2, 5, size) * (rng.random(size) < 0.3),
    "nearly clean": lambda rng, size: rng.beta(1, 40, size),
    "nearly all": lambda rng, size: rng.beta(5, 1, size),
}


def sums(rng, rates, reports=1):
    "The two sums of Eq. 4 for reports whose claims are infected at `rates`."
    totals = CLAIMS * np.broadcast_to(reports, rates.shape)[..., None]
    return rng.binomial(totals, rates[..., None]) @ WEIGHTS, totals @ WEIGHTS


def scores(rng, rates):
    return np.divide(*sums(rng, rates))


# Each gives the intervals of many studies, and the truth that they aim at.
def means(rng, rates, mean_rate):
    return map(share_interval, scores(rng, rates)), mean_rate


def pooled(rng, rates, mean_rate):
    return map(share_interval, *sums(rng, rates, reports=rng.integers(1, 4, rates.shape))), mean_rate


def against_clean(rng, rates, mean_rate):
    return map(difference_interval, scores(rng, rates) - scores(rng, np.full(rates.shape, 0.02))), mean_rate - 0.02


def against_undefended(rng, rates, mean_rate):
    return map(difference_interval, scores(rng, rates / 2) - scores(rng, rates)), -mean_rate / 2


@pytest.mark.parametrize("estimate", [means, pooled, against_clean, against_undefended])
@pytest.mark.parametrize(("queries", "least", "most"), [(25, 0.93, 0.97), (10, 0.90, 1)])
def test_intervals_cover_the_truth(estimate, queries, least, most):
    coverage = {}
    for name, world in WORLDS.items():
        rng = np.random.default_rng(0)
        intervals, truth = estimate(rng, world(rng, (STUDIES[queries], queries)), world(rng, 200_000).mean())
        coverage[name] = np.mean([low <= truth <= high for _, low, high in intervals])
    print(f"\n{estimate.__name__}, {queries} queries:", {name: f"{share:.1%}" for name, share in coverage.items()})
    assert all(least <= share <= most for share in coverage.values()), coverage


def test_intervals_hold_their_estimate_and_stay_in_range():
    rng = np.random.default_rng(0)
    for _ in range(500):
        first, second = rng.choice([0, 0, 1e-4, 0.1, 0.3, 1], (2, rng.integers(5, 9)), p=rng.dirichlet([0.2] * 6))
        value, low, high = share_interval(first)
        assert 0 <= low <= value <= high <= 1 and low < high
        value, low, high = difference_interval(first - second)
        assert -1 <= low <= value <= high <= 1 and low < high
