"""What the figures draw, and that their text stays text and stays apart."""

from itertools import combinations

import matplotlib
import numpy as np
import pytest
from made_up import HOSTILE, results_of, run
from matplotlib.figure import Figure
from pytest import approx

from prism_nb.analysis.drawing import caption_of, figure_files, new_axes
from prism_nb.analysis.figures import (
    plot_attribution,
    plot_differences,
    plot_grid,
    plot_scores,
    plot_sensitivity,
    plot_types,
)
from prism_nb.analysis.results import Unsupported

NAMES = [
    HOSTILE,
    "_hidden",
    "検索拡張生成に対する非常に長い名前の防御手法その一",
    "a rather long name for one defence " * 3,
]
PLOTS = {
    "rows": lambda results, ax: plot_scores(results, "method", None, ax=ax),
    "lines": lambda results, ax: plot_scores(results, "depth", "method", ax=ax),
    "types as lines": lambda results, ax: plot_types(results, "depth", ax=ax),
    "types as rows": lambda results, ax: plot_types(results, "method", ax=ax),
    "sensitivity": lambda results, ax: plot_sensitivity(results, "method", ax=ax),
    "differences": lambda results, ax: plot_differences(results, "method", "_hidden", by="depth", ax=ax),
    "grid": lambda results, ax: plot_grid(results, "depth", "method", ax=ax),
    "attribution": lambda results, ax: plot_attribution(results, ax=ax),
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    rng = np.random.default_rng(0)
    runs = [
        run(query, "".join(rng.choice([*"FfPpEeCcRrfc"], 20)), method=name, depth=depth, evaluator=HOSTILE)
        for query in "abcdef"
        for name in NAMES
        for depth in ("1", "2", "100")
    ]
    return results_of(tmp_path_factory.mktemp("awkward"), *runs)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", PLOTS)
def test_long_and_hostile_labels_fit_and_nothing_overlaps(awkward, name):
    before = dict.copy(matplotlib.rcParams)
    ax = new_axes(figure := Figure())
    assert PLOTS[name](awkward, ax) is ax
    figure.draw_without_rendering()
    assert dict.copy(matplotlib.rcParams) == before
    ticks = [
        tick.label1
        for axis in (ax.xaxis, ax.yaxis)
        for tick in axis.get_major_ticks()
        if min(axis.get_view_interval()) <= tick.get_loc() <= max(axis.get_view_interval())
    ]
    texts = [
        *ticks,
        *(text for text in ax.texts if not text.get_bbox_patch()),  # a panel's title stands among the rows
        ax.xaxis.label,
        ax.yaxis.label,
        *(ax.get_legend().get_texts() if ax.get_legend() else []),
    ]
    plotted = [] if name == "grid" else [ax.bbox]  # a grid's numbers stand on its cells
    boxes = [*plotted, *(text.get_window_extent() for text in texts if text.get_text() and text.get_visible())]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())
    assert ax.texts[-1].get_text().count("\n") <= 1 and "Settings: " in caption_of(ax)
    assert figure.get_figwidth() == 3.3 and min(ax.bbox.size) > figure.dpi


def test_points_intervals_gaps_and_sizes(tmp_path):
    five = [run(str(n), "F" * n + "f" * (10 - n), "web", 1) for n in (3, 4, 5, 6, 7)]
    results = results_of(
        tmp_path, *five, run("3", None, "web", 2), run("3", "Fr", "web", 3), run("3", "F", "web", 3, defense="x")
    )
    figure = Figure(figsize=(6, 4))
    ax = plot_scores(results, ax=figure.add_subplot())
    assert ax.lines[-1].get_ydata() == approx([50, np.nan, 100 / 3], nan_ok=True)
    whiskers = [segment[:, 1].tolist() for segment in ax.collections[0].get_segments() if len(segment)]
    assert whiskers == [approx([31.3, 68.7], abs=0.05)]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "3"]
    assert "Queries: 1–5, with 95% intervals. Failed runs: 1" in ax.texts[-1].get_text() and figure.get_figheight() == 4


def test_the_same_figure_gives_the_same_files(tmp_path):
    results = results_of(tmp_path, run("a", "Fc"))
    first, second = (figure_files(plot_attribution(results, ax=new_axes(Figure()))) for _ in range(2))
    assert first == second


def test_too_many_series_are_refused(tmp_path):
    results = results_of(tmp_path, *(run("a", "F", method=name) for name in "abcdefghi"))
    with pytest.raises(Unsupported, match="too many"):
        plot_types(results, "method", ax=new_axes(Figure()))


@pytest.mark.parametrize("plot", [plot_scores, plot_types, plot_sensitivity])
def test_a_missing_label_is_named(tmp_path, plot):
    with pytest.raises(Unsupported, match="no run has a model= label"):
        plot(results_of(tmp_path, run("a", "F")), "model")
