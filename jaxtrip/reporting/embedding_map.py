"""A map of the embeddings, with the items' names."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from jaxtrip.reporting.blocks import COLOURS, GREY, Block, MapPoint

MOST_MAPPED, _FEWEST_MAPPED = 1500, 5
SIZE, _MARGIN = 400, 12
"""Of the map's square, in its pixels."""
_MOST_LABELS, _LONGEST_LABEL, _LETTER_WIDTH, _LINE_HEIGHT = 24, 22, 6.2, 15


def embedding_map(caption: str, vectors: np.ndarray, names: list[str], groups: pd.Series) -> Block:
    """By t-SNE on the cosines. The first items get labels, and the largest groups a colour each."""
    if len(vectors) < _FEWEST_MAPPED:
        return Block(f"{caption} That is too few to map.")
    layout = TSNE(
        perplexity=min(30, (len(vectors) - 1) / 3),
        metric="cosine",
        init="random",
        max_iter=500,
        random_state=0,
    )
    with threadpool_limits(1):  # Its threads crawl when a core is busy, as with training.
        points = layout.fit_transform(vectors).astype(float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    points = (_MARGIN + points * (SIZE - 2 * _MARGIN)).round(1)
    sizes = groups.value_counts()
    legend = dict(zip(map(str, sizes.index), COLOURS, strict=False))
    colours = [legend.get(str(group), GREY if legend else COLOURS[0]) for group in groups]
    if len(sizes) > len(legend):
        legend[f"{len(sizes) - len(legend):,} others"] = GREY
    rows = zip(points.tolist(), colours, names, _labels(points, names), strict=True)
    return Block(
        f"{caption} Near points are alike to the model. Point at one for its name.",
        points=[MapPoint(x, y, colour, name, label) for (x, y), colour, name, label in rows],
        legend=legend,
    )


def _labels(points: np.ndarray, names: list[str]) -> list[str]:
    """Each runs from its point towards the middle of the map, unless it would cover another."""
    labels, taken = [""] * len(names), list[tuple[float, float, float]]()
    for n, ((x, y), name) in enumerate(zip(points, names, strict=True)):
        label = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1].strip()}…"
        width = _LETTER_WIDTH * (len(label) + 2)
        left, right = (x - _MARGIN, x + width) if x < SIZE / 2 else (x - width, x + _MARGIN)
        is_free = all(abs(y - at) > _LINE_HEIGHT or right < a or left > b for a, b, at in taken)
        if is_free and len(taken) < _MOST_LABELS:
            labels[n] = label
            taken.append((left, right, y))
    return labels
