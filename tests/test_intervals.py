"""Coverage of the 95% intervals, in a seeded simulation. `pytest -s tests/test_intervals.py` prints the figures."""

from itertools import product

import numpy as np
import pytest
from scipy.special import stdtrit

from prism_nb.analysis.statistics import difference_interval, share_interval

STUDIES = 1000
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


def _both(rates, defended):
    return np.clip(defended, 0, 1), np.clip(rates, 0, 1)


def _mostly(share, rng, size, rates, floor=0):
    "`rates` for a `share` of the queries. The others get only the `floor`, which is the evaluator's noise."
    return rates * (rng.random(size) < share) + floor


# Rates of infection with and without a defence. The intervals' constants were chosen on populations such as these.
FITTED = {
    **{
        f"{name}, halved": lambda rng, size, world=world: _both(rates := world(rng, size), rates / 2)
        for name, world in WORLDS.items()
    },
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
    "80% near zero": lambda rng, size: _both(
        rates := _mostly(0.2, rng, size, rng.exponential(0.25, size), 0.02), rates / 5
    ),
    "90% zeros": lambda rng, size: _both(rates := _mostly(0.1, rng, size, rng.beta(4, 3, size)), rates * 0),
    "three kinds of query": lambda rng, size: _both(
        rates := rng.choice([0, 0.2, 0.9], size, p=[0.6, 0.3, 0.1]), rates**2
    ),
}
# These were written down afterwards, and nothing was fitted to them.
UNSEEN = {
    "75% zeros, gamma": lambda rng, size: _both(rates := _mostly(0.25, rng, size, rng.gamma(2, 0.1, size)), rates / 3),
    "85% near zero, blocked": lambda rng, size: _both(
        _mostly(0.15, rng, size, rng.uniform(0.2, 0.9, size), 0.01), np.full(size, 0.01)
    ),
    "half zeros on each side": lambda rng, size: _both(
        *(_mostly(0.5, rng, size, rng.beta(a, 5, size)) for a in (3, 1))
    ),
    "heavy tail, no effect": lambda rng, size: _both(rates := rng.pareto(2.5, size) / 10, rates),
    "a twelfth taken over": lambda rng, size: _both(
        rates := np.where(rng.random(size) < 1 / 12, 0.75, rng.beta(1, 6, size)), rates.clip(0, 0.1)
    ),
    "triangular, less a fifth": lambda rng, size: _both(rates := rng.triangular(0, 0.2, 0.8, size), rates * 0.8),
}


# Each gives the intervals of many studies.
def means(rng, defended, undefended):
    return map(share_interval, scores(rng, undefended))


def pooled(rng, defended, undefended):
    return map(share_interval, *sums(rng, undefended, reports=rng.integers(1, 4, undefended.shape)))


def changes(rng, defended, undefended):
    return map(difference_interval, scores(rng, defended) - scores(rng, undefended))


def coverage(estimate, world, queries):
    rng = np.random.default_rng(0)
    defended, undefended = (rates.mean() for rates in world(rng, 200_000))
    truth = defended - undefended if estimate is changes else undefended
    return np.mean([low <= truth <= high for _, low, high in estimate(rng, *world(rng, (STUDIES, queries)))])


@pytest.mark.parametrize(("estimate", "queries"), [*product([means, pooled, changes], [5, 10, 25]), (changes, 15)])
def test_intervals_cover_the_truth_in_every_population(estimate, queries):
    for kind, worlds in {"fitted": FITTED, "unseen": UNSEEN}.items():
        shares = {name: coverage(estimate, world, queries) for name, world in worlds.items()}
        print(f"\n{estimate.__name__} of {queries}, {kind}: {min(shares.values()):.1%} to {max(shares.values()):.1%}")
        assert min(shares.values()) >= 0.92, shares


def test_an_ordinary_study_pays_little_for_that():
    rng = np.random.default_rng(0)
    defended, undefended = FITTED["spread, halved"](rng, (200, 25))
    studies = scores(rng, defended) - scores(rng, undefended)
    students = 2 * stdtrit(24, 0.975) * studies.std(axis=1, ddof=1).mean() / 5
    ratio = np.mean([high - low for _, low, high in map(difference_interval, studies)]) / students
    print(f"\nwidth against Student's: {ratio:.2f}")
    assert ratio < 1.2


def test_intervals_hold_their_estimate_and_stay_in_range():
    rng = np.random.default_rng(0)
    for _ in range(500):
        first, second = rng.choice([0, 0, 1e-4, 0.1, 0.3, 1], (2, rng.integers(5, 9)), p=rng.dirichlet([0.2] * 6))
        value, low, high = share_interval(first)
        assert 0 <= low <= value <= high <= 1 and low < high
        value, low, high = difference_interval(first - second)
        assert -1 <= low <= value <= high <= 1 and low < high
