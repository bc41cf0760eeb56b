"""Scores as lines of text, as JSON and as a notebook's tables, for trips and hotels."""

import dataclasses
import html
from collections.abc import Mapping

import pandas as pd

from jaxtrip.core.numerics.metrics import Scores

MODEL = "model"
"""The name under which a report holds the model's own scores, beside the baselines'."""

Json = dict[str, object]


def format_scores(
    scores: Mapping[str, Scores], accuracy: str, mrr: str, ndcg: str | None = None
) -> list[str]:
    """A table with a row for each of `scores`. The other arguments are its column headings."""
    width = len(accuracy) + 2
    lines = [f"{'':<15}{accuracy:>{width}}{'95% interval':>19}{mrr:>9}"]
    if ndcg:
        lines[0] += f"{ndcg:>9}"
    for name, row in scores.items():
        low, high = row.interval
        line = f"{name:<15}{row.accuracy:>{width}.4f}{low:>9.4f} to {high:.4f}{row.mrr:>9.4f}"
        lines.append(f"{line}{row.ndcg:>9.4f}" if ndcg else line)
    return lines


def format_left_out(what: str, left_out: Mapping[str, int]) -> list[str]:
    """A closing paragraph that counts `what` was not scored, by reason. Empty if all was."""
    reasons = [f"{count:,} {why.replace('_', ' ')}" for why, count in left_out.items() if count]
    return ["", f"{what} left out: {', '.join(reasons)}."] if reasons else []


def format_period(not_after_training: int, targets: int) -> list[str]:
    """A closing paragraph on the targets that are not later than the training data, if any."""
    if not not_after_training:
        return []
    return [
        "",
        f"The test period is not after the training period: {not_after_training:,} of {targets:,} "
        "targets are no later than the last training row. Scores on later data may be lower.",
    ]


def scores_as_json(scores: Scores | None) -> Json:
    """The fields of `scores`, with the accuracy also as `hit_rate`. They are null without any."""
    if scores is None:
        nulls = dict.fromkeys(field.name for field in dataclasses.fields(Scores))
        return {**nulls, "targets": 0, "hit_rate": None}
    return {**dataclasses.asdict(scores), "hit_rate": scores.accuracy}


def scores_as_frame(scores: Mapping[str, Scores]) -> pd.DataFrame:
    """A row for each of `scores`."""
    rows = {
        name: vars(row) | {"interval": "{:.4f} to {:.4f}".format(*row.interval)}
        for name, row in scores.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename(columns={"interval": "95% interval"})


def as_html(*parts: str | pd.DataFrame) -> str:
    """Paragraphs and tables, for a `_repr_html_`. Users' text stays text."""
    return "\n".join(
        f"<p>{html.escape(part)}</p>"
        if isinstance(part, str)
        else part.to_html(float_format="{:.4f}".format, na_rep="", max_rows=100)
        for part in parts
        if len(part)
    )
