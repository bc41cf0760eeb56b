"""Plots as SVG, from tables that have a column for each run or baseline."""

import base64
import contextlib
import dataclasses
import io
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from jaxtrip.core.metrics import summarise

_STYLE = {
    "svg.fonttype": "none",  # The browser has glyphs for any language.
    "text.parse_math": False,  # A name with two dollar signs is not a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
MAPPED, _COLOURS = 1500, 10


@dataclasses.dataclass
class Plot:
    caption: str
    source: str = ""
    table: pd.DataFrame | None = None


@contextlib.contextmanager
def _drawing(plot: Plot, height: float = 3.2) -> Iterator[Axes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure, file = Figure((5.2, height), layout="constrained"), io.BytesIO()
        yield figure.subplots()
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    plot.source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _legend(axes: Axes, labelled: Mapping[str, Any], **style: Any) -> None:
    """Given explicitly, or a label that starts with _ would be left out."""
    labels = [name if len(name) < 30 else name[:28] + "…" for name in labelled]
    axes.legend(list(labelled.values()), labels, frameon=False, fontsize=8, **style)


def curves(caption: str, column: str, runs: Mapping[str, list[pd.DataFrame]]) -> Plot:
    """A line for each fold, and a colour for each run."""
    with _drawing(plot := Plot(caption)) as axes:
        lines = {}
        for colour, (name, folds) in enumerate(runs.items()):
            for own in folds:
                (lines[name],) = axes.plot(
                    own["epoch"], own[column], ".-", c=f"C{colour}", lw=1, ms=3, alpha=0.8
                )
        axes.set(xlabel="epoch", ylabel=column)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        _legend(axes, lines)
    return plot


def intervals(caption: str, measure: str, ranks: Mapping[str, np.ndarray], runs: int) -> Plot:
    """The first `runs` are models, and the rest baselines."""
    scores = [summarise(own) for own in ranks.values()]
    with _drawing(plot := Plot(caption)) as axes:
        for place, own in enumerate(scores):
            colour = f"C{place}" if place < runs else "grey"
            axes.plot(own.interval, [place, place], c=colour)
            axes.plot(own.accuracy, place, "o", c=colour)
        axes.set_yticks(range(len(ranks)), [name[-30:] for name in ranks])
        axes.set(xlabel=measure, xlim=(0, None), ylim=(len(ranks) - 0.5, -0.5))
    return plot


def by_group(
    caption: str, measure: str, runs: Mapping[str, tuple[pd.Categorical, np.ndarray]]
) -> Plot:
    """Each run's hit rate and interval within each of its groups."""
    with _drawing(plot := Plot(caption)) as axes:
        groups = next(iter(runs.values()))[0]
        names = [n for n in groups.categories if any((own == n).any() for own, _ in runs.values())]
        bars = {}
        for place, (name, (own, ranks)) in enumerate(runs.items()):
            found = {
                n: summarise(ranks[own == group])
                for n, group in enumerate(names)
                if (own == group).any()
            }
            spots = np.array(list(found)) + 0.8 * ((place + 0.5) / len(runs) - 0.5)
            colour = "silver" if place == len(runs) - 1 else f"C{place}"
            bars[name] = axes.bar(
                spots, [s.accuracy for s in found.values()], 0.8 / len(runs), color=colour
            )
            lows, highs = np.transpose([s.interval for s in found.values()])
            axes.vlines(spots, lows, highs, colors="black", lw=0.7)
        axes.set_xticks(range(len(names)), [f"{n}\n{(groups == n).sum():,}" for n in names])
        axes.set(ylabel=measure, xlabel="group, and its number of targets")
        _legend(axes, bars, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    return plot


def calibration(caption: str, runs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Plot:
    """From each listed probability, and whether that entry was right."""
    with _drawing(plot := Plot(caption)) as axes:
        lines = {}
        for name, (probabilities, right) in runs.items():
            frame = pd.DataFrame({"said": probabilities, "found": right})
            bins = frame.groupby(np.digitize(probabilities, np.linspace(0, 1, 13) ** 2))
            means = bins.mean()[bins.size() >= min(20, bins.size().max())]
            (lines[name],) = axes.plot(means["said"], means["found"], "o-", ms=4)
        axes.axline((0, 0), slope=1, c="silver", zorder=0)
        axes.set(xlabel="probability given", ylabel="share that was right")
        _legend(axes, lines)
    return plot


def coverage(caption: str, runs: Mapping[str, pd.Series], catalogue: int) -> Plot:
    """From the items of all lists. The last run is what really happened."""
    with _drawing(plot := Plot(caption)) as axes:
        lines = {}
        for place, (name, items) in enumerate(runs.items()):
            shares = items.value_counts(normalize=True).cumsum()
            colour, label = (
                "grey" if place == len(runs) - 1 else f"C{place}",
                f"{len(shares) / catalogue:.0%}: {name}",
            )
            (lines[label],) = axes.plot(np.arange(len(shares)) + 1, shares, c=colour)
        axes.set(
            xscale="log", xlabel="the most frequent items", ylabel="their share of all entries"
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        _legend(axes, lines, title=f"Share of {catalogue:,} items")
    return plot


def embedding_map(caption: str, vectors: np.ndarray, groups: pd.Series) -> Plot:
    """t-SNE by cosine. The largest groups get a colour each."""
    if len(vectors) < 5:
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
    largest = groups.value_counts().index[:_COLOURS]
    rest = ~groups.isin(largest)
    with _drawing(plot := Plot(caption), height=4) as axes:
        axes.scatter(x[rest], y[rest], s=5, c="silver" if len(largest) else "C0")
        dots = {
            str(name): axes.scatter(x[groups == name], y[groups == name], s=7) for name in largest
        }
        axes.set_axis_off()
        if dots:
            _legend(axes, dots, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return plot


def score_table(
    measure: str, ranks: Mapping[str, np.ndarray], mrr: Mapping[str, float] | None = None
) -> pd.DataFrame:
    scores = {name: summarise(own) for name, own in ranks.items()}
    return pd.DataFrame(
        {
            "": list(scores),
            measure: [f"{own.accuracy:.3f}" for own in scores.values()],
            "95% interval": ["{:.3f} to {:.3f}".format(*own.interval) for own in scores.values()],
            "MRR": [f"{(mrr or {}).get(name, own.mrr):.3f}" for name, own in scores.items()],
            "targets": [f"{own.targets:,}" for own in scores.values()],
        }
    )


def banded(values: np.ndarray, firsts: list[int]) -> "pd.Categorical[Any]":
    """In bands that begin at `firsts`, such as 0, 1-4 and 5+."""
    names = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in itertools.pairwise(firsts)]
    return pd.Categorical.from_codes(
        np.digitize(values, firsts) - 1, pd.Index([*names, f"{firsts[-1]}+"])
    )
