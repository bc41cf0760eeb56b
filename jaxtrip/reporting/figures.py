"""The plots and tables of a report. Most take a mapping with an entry for each run or baseline."""

import base64
import contextlib
import dataclasses
import io
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from jaxtrip.core.numerics.metrics import summarise

MAPPED = 1500
"""The most items in a map of the embeddings."""
_FEWEST_MAPPED = 5
_COLOURED_GROUPS = 10
_LABEL_CHARACTERS = 30
_GROUP_WIDTH = 0.8
"""Of the bars of one group together, where groups are 1 apart."""
_CALIBRATION_EDGES = np.linspace(0, 1, 13) ** 2
_FEWEST_IN_BIN = 20
_STYLE = {
    "svg.fonttype": "none",  # The browser has glyphs for any language.
    "text.parse_math": False,  # A name with two dollar signs is not a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


@dataclasses.dataclass
class Plot:
    """One entry of a report: a caption, with an image, a table or neither."""

    caption: str
    source: str = ""
    """The image, as a data URL."""
    table: pd.DataFrame | None = None


def curves(caption: str, column: str, runs: Mapping[str, list[pd.DataFrame]]) -> Plot:
    """Plots a `column` by epoch, with a line for each fold and a colour for each run."""
    plot, lines = Plot(caption), {}
    with _drawing(plot) as axes:
        for place, (name, folds) in enumerate(runs.items()):
            for curve in folds:
                (lines[name],) = axes.plot(
                    curve["epoch"], curve[column], ".-", c=f"C{place}", lw=1, ms=3, alpha=0.8
                )
        axes.set(xlabel="epoch", ylabel=column)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        _legend(axes, lines)
    return plot


def intervals(caption: str, measure: str, ranks: Mapping[str, np.ndarray], runs: int) -> Plot:
    """Plots each hit rate with its interval. The first `runs` are models, the rest baselines."""
    plot = Plot(caption)
    with _drawing(plot) as axes:
        for place, scores in enumerate(map(summarise, ranks.values())):
            colour = f"C{place}" if place < runs else "grey"
            axes.plot(scores.interval, [place, place], c=colour)
            axes.plot(scores.accuracy, place, "o", c=colour)
        axes.set_yticks(range(len(ranks)), [name[-_LABEL_CHARACTERS:] for name in ranks])
        axes.set(xlabel=measure, xlim=(0, None), ylim=(len(ranks) - 0.5, -0.5))
    return plot


def by_group(
    caption: str, measure: str, runs: Mapping[str, tuple[pd.Categorical, np.ndarray]]
) -> Plot:
    """Plots hit rates by group, from each target's group and rank. The last run is a baseline."""
    groups_by_run = [groups for groups, _ in runs.values()]
    first_groups = groups_by_run[0]
    shown = [
        group
        for group in first_groups.categories
        if any((groups == group).any() for groups in groups_by_run)
    ]
    plot, bars = Plot(caption), {}
    with _drawing(plot) as axes:
        for place, (name, (groups, ranks)) in enumerate(runs.items()):
            ticks = [tick for tick, group in enumerate(shown) if (groups == group).any()]
            scores = [summarise(ranks[groups == shown[tick]]) for tick in ticks]
            centres = np.array(ticks) + _GROUP_WIDTH * ((place + 0.5) / len(runs) - 0.5)
            heights = [score.accuracy for score in scores]
            colour = "silver" if place == len(runs) - 1 else f"C{place}"
            bars[name] = axes.bar(centres, heights, _GROUP_WIDTH / len(runs), color=colour)
            lows, highs = np.transpose([score.interval for score in scores])
            axes.vlines(centres, lows, highs, colors="black", lw=0.7)
        labels = [f"{group}\n{(first_groups == group).sum():,}" for group in shown]
        axes.set_xticks(range(len(shown)), labels)
        axes.set(ylabel=measure, xlabel="group, and its number of targets")
        _legend(axes, bars, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    return plot


def calibration(caption: str, runs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Plot:
    """Plots a reliability curve, from each listed item's probability and whether it was right."""
    plot, lines = Plot(caption), {}
    with _drawing(plot) as axes:
        for name, (probabilities, is_right) in runs.items():
            entries = pd.DataFrame({"probability": probabilities, "is_right": is_right})
            bins = entries.groupby(np.digitize(probabilities, _CALIBRATION_EDGES))
            means = bins.mean()[bins.size() >= min(_FEWEST_IN_BIN, bins.size().max())]
            (lines[name],) = axes.plot(means["probability"], means["is_right"], "o-", ms=4)
        axes.axline((0, 0), slope=1, c="silver", zorder=0)
        axes.set(xlabel="probability given", ylabel="share that was right")
        _legend(axes, lines)
    return plot


def coverage(caption: str, runs: Mapping[str, pd.Series], catalogue: int) -> Plot:
    """Plots how the items of all lists spread. The last run is what really happened."""
    plot, lines = Plot(caption), {}
    with _drawing(plot) as axes:
        for place, (name, items) in enumerate(runs.items()):
            shares = items.value_counts(normalize=True).cumsum()
            colour = "grey" if place == len(runs) - 1 else f"C{place}"
            label = f"{len(shares) / catalogue:.0%}: {name}"
            (lines[label],) = axes.plot(np.arange(len(shares)) + 1, shares, c=colour)
        axes.set(
            xscale="log", xlabel="the most frequent items", ylabel="their share of all entries"
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        _legend(axes, lines, title=f"Share of {catalogue:,} items")
    return plot


def embedding_map(caption: str, vectors: np.ndarray, groups: pd.Series) -> Plot:
    """Plots the vectors by t-SNE on their cosines. The largest groups get a colour each."""
    if len(vectors) < _FEWEST_MAPPED:
        return Plot(f"{caption} There are too few to map.")
    layout = TSNE(
        perplexity=min(30, (len(vectors) - 1) / 3),
        metric="cosine",
        init="random",
        max_iter=500,
        random_state=0,
    )
    with threadpool_limits(1):  # Its threads crawl when a core is busy, as with training.
        x, y = layout.fit_transform(vectors).T
    largest = groups.value_counts().index[:_COLOURED_GROUPS]
    is_other = ~groups.isin(largest)
    plot, dots = Plot(caption), {}
    with _drawing(plot, height=4) as axes:
        axes.scatter(x[is_other], y[is_other], s=5, c="silver" if len(largest) else "C0")
        for group in largest:
            dots[str(group)] = axes.scatter(x[groups == group], y[groups == group], s=7)
        axes.set_axis_off()
        if dots:
            _legend(axes, dots, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return plot


def score_table(
    measure: str, ranks: Mapping[str, np.ndarray], mrr: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Formats each run's scores. An `mrr` that is given replaces that of the cut-off ranks."""
    rows, mrr = [], mrr or {}
    for name, run_ranks in ranks.items():
        scores = summarise(run_ranks)
        low, high = scores.interval
        rows.append(
            {
                "": name,
                measure: f"{scores.accuracy:.3f}",
                "95% interval": f"{low:.3f} to {high:.3f}",
                "MRR": f"{mrr.get(name, scores.mrr):.3f}",
                "targets": f"{scores.targets:,}",
            }
        )
    return pd.DataFrame(rows)


def banded(values: np.ndarray, firsts: Sequence[int]) -> "pd.Categorical[Any]":
    """Puts whole numbers into bands that begin at `firsts`: [0, 1, 5] gives 0, 1-4 and 5+."""
    names = []
    for first, next_first in itertools.pairwise(firsts):
        last = next_first - 1
        names.append(str(first) if last == first else f"{first}-{last}")
    names.append(f"{firsts[-1]}+")
    return pd.Categorical.from_codes(np.digitize(values, firsts) - 1, pd.Index(names))


@contextlib.contextmanager
def _drawing(plot: Plot, height: float = 3.2) -> Iterator[Axes]:
    """Yields axes to draw on, and afterwards makes them the `plot`'s image."""
    svg = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((5.2, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    plot.source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _legend(axes: Axes, by_label: Mapping[str, Artist | BarContainer], **style: Any) -> None:
    """The labels are passed explicitly, or Matplotlib would leave out any that starts with _."""
    labels = [
        label if len(label) < _LABEL_CHARACTERS else label[: _LABEL_CHARACTERS - 2] + "…"
        for label in by_label
    ]
    axes.legend(list(by_label.values()), labels, frameon=False, fontsize=8, **style)
