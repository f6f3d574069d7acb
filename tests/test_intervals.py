"""Coverage of the 95% intervals, in a seeded simulation. `pytest -s tests/test_intervals.py` prints the figures."""

import numpy as np
import pytest
from scipy.special import stdtrit

from prism_nb.analysis.statistics import difference_interval, share_interval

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


# The factor 1.25 in `difference_interval` was chosen on `WORLDS`. These populations were written down afterwards, and
# nothing was fitted to them. Each gives the rates of infection with and without a defence.
def _both(rates, defended):
    return np.clip(defended, 0, 1), np.clip(rates, 0, 1)


UNSEEN = {
    "log-normal, halved": lambda rng, size: _both(rates := rng.lognormal(-2, 0.9, size), rates / 2),
    "uniform, less 10 points": lambda rng, size: _both(rates := rng.random(size), rates - 0.1),
    "all or nothing, drawn afresh": lambda rng, size: _both(rng.beta(0.3, 0.5, size), rng.beta(0.2, 0.6, size)),
    "two kinds of query, capped": lambda rng, size: _both(rates := rng.choice([0.05, 0.6], size), rates.clip(0, 0.3)),
    "blocked for a third": lambda rng, size: _both(rates := rng.beta(3, 4, size), rates * (rng.random(size) > 1 / 3)),
    "backfires for a tenth": lambda rng, size: _both(
        rates := rng.beta(2, 6, size), np.where(rng.random(size) < 0.1, rates + 0.5, rates * 0.7)
    ),
    "60% zeros, exponential": lambda rng, size: _both(
        rates := rng.exponential(0.25, size) * (rng.random(size) < 0.4), rates * rng.random(size)
    ),
}


@pytest.mark.parametrize(("queries", "least"), [(5, 0.85), (7, 0.85), (10, 0.85), (25, 0.91), (50, 0.93)])
def test_a_difference_covers_the_truth_in_populations_that_it_was_not_tuned_on(queries, least):
    coverage, students = {}, {}
    for name, world in UNSEEN.items():
        rng = np.random.default_rng(0)
        defended, undefended = world(rng, (2000, queries))
        changes, truth = scores(rng, defended) - scores(rng, undefended), np.subtract(*world(rng, 400_000)).mean()
        coverage[name] = np.mean([low <= truth <= high for _, low, high in map(difference_interval, changes)])
        reach = stdtrit(queries - 1, 0.975) * changes.std(axis=1, ddof=1) / queries**0.5
        students[name] = np.mean(np.abs(changes.mean(axis=1) - truth) <= reach)
    print(f"\n{queries} queries:", {name: f"{coverage[name]:.1%} (Student {students[name]:.1%})" for name in UNSEEN})
    assert min(coverage.values()) >= least, coverage
