"""False positives and power, in a seeded simulation. `pytest -s tests/test_significance.py` prints the figures."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx
from test_intervals import WORLDS, scores

from prism_nb.analysis.statistics import paired_p, size_for

POPULATIONS = {"skewed": WORLDS["skewed"], "mostly zero": WORLDS["70% zeros"]}
# What a defence does to the queries' rates of infection. The last also shuffles them, so that pairing gains nothing.
DEFENCES = {
    "halves": lambda rng, rates: rates / 2,
    "cuts a quarter": lambda rng, rates: rates * 0.75,
    "halves and reshuffles": lambda rng, rates: rng.permutation(rates) / 2,
}


def many_p(rng, studies, flips=999):
    "The permutation test for a study in each row. Thousands of calls of `paired_p` would take minutes."
    signs = rng.choice([-1.0, 1.0], (studies.shape[1], flips))
    as_far = np.abs(studies @ signs) >= np.abs(studies.sum(axis=1, keepdims=True)) - 1e-9
    return (as_far.sum(axis=1) + 1) / (flips + 1)


def rejected(rng, studies):
    "The share of `studies` with p < 0.05. Each batch has its own flips, so that their luck averages out."
    return np.mean(np.concatenate([many_p(rng, batch) for batch in np.array_split(studies, 10)]) < 0.05)


@pytest.mark.parametrize("queries", [10, 25])
@pytest.mark.parametrize("population", POPULATIONS)
def test_the_simulations_test_is_the_products(population, queries):
    rng = np.random.default_rng(0)
    rates = POPULATIONS[population](rng, (8, queries))
    studies = scores(rng, rates * 0.75) - scores(rng, rates)
    assert [*map(paired_p, studies)] == approx(many_p(rng, studies, flips=50_000), abs=0.015)


@pytest.mark.parametrize("queries", [10, 25])
@pytest.mark.parametrize("population", POPULATIONS)
def test_false_positives(population, queries):
    rng = np.random.default_rng(0)
    rates, others = POPULATIONS[population](rng, (2, 4000, queries))
    three_seeds = np.mean([scores(rng, rates) for _ in range(3)], axis=0)
    shares = {
        "same rates": rejected(rng, scores(rng, rates) - scores(rng, rates)),
        "rates drawn afresh": rejected(rng, scores(rng, rates) - scores(rng, others)),
        "three seeds against one": rejected(rng, three_seeds - scores(rng, rates)),
    }
    print(f"\n{population}, {queries} queries:", {name: f"{share:.1%}" for name, share in shares.items()})
    assert max(shares.values()) <= 0.06


@pytest.mark.parametrize("defence", DEFENCES)
@pytest.mark.parametrize("population", POPULATIONS)
def test_studies_of_the_advised_size_have_the_power(population, defence):
    "Each pilot is followed by studies of the size that it advises for 80% power."
    rng = np.random.default_rng(0)
    rates = POPULATIONS[population](rng, 100_000)
    changes = scores(rng, DEFENCES[defence](rng, rates)) - scores(rng, rates)
    for queries in (10, 25):
        advice = [size_for(pilot, changes.mean(), 0.8, 0.05) for pilot in rng.choice(changes, (150, queries))]
        sizes = [size for size, _ in advice if size]
        power = np.mean([many_p(rng, rng.choice(changes, (40, size)), flips=399) < 0.05 for size in sizes])
        print(f"\n{population}, {defence}, pilots of {queries}: power {power:.1%}, from {len(sizes)} of 150 pilots")
        assert 0.75 <= power <= 0.88


def test_p_is_the_same_in_any_order_and_for_either_sign():
    rng = np.random.default_rng(0)
    changes = rng.normal(0.02, 0.1, 30)
    assert paired_p(changes) == paired_p(rng.permutation(changes)) == approx(paired_p(-changes), abs=0.02)


def test_a_thousand_queries_take_little_memory():
    paired_p([1, 2])  # so that importing scipy is not counted
    tracemalloc.start()
    p = paired_p(np.random.default_rng(0).normal(0.02, 0.1, 1000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert p < 0.001 and peak < 100 * 2**20
