"""What does the data look like? The paper's Tables 1 and 2, from any bookings."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.progress import warnings_only
from jaxtrip.data import challenge
from jaxtrip.data.schema import BOOKINGS, Columns
from jaxtrip.data.stays import USER, Stays, read_stays

FLAGS = flags.FLAGS
LONGEST = 10
"""Table 2 has one row for all that are longer."""


def count_users(file: Path) -> int | None:
    """The distinct users in a file of valid bookings, or None if it has no `user_id`."""
    try:
        with warnings_only():
            return read_stays(file, Columns(user_column="user_id")).frame[USER].nunique()
    except jaxtrip.JaxtripError:
        return None


def table1(parts: Mapping[str, Stays], users: Mapping[str, int | None]) -> pd.DataFrame:
    """The sizes of each part of the data, and the lengths of its trips in stays."""
    rows = {}
    for name, stays in parts.items():
        rows[name] = {
            "users": users[name],
            "trips": len(stays.lengths),
            "cities": stays.items.nunique(),
            "stays": len(stays),
            "shortest": stays.lengths.min(),
            "longest": stays.lengths.max(),
            "median": np.median(stays.lengths),
        }
    return pd.DataFrame(rows).T.convert_dtypes()


def table2(parts: Mapping[str, Stays]) -> pd.DataFrame:
    """The share of sequences of each length. A length is in moves: one fewer than the stays."""
    moves = {name: stays.lengths - 1 for name, stays in parts.items()}
    # Training sees a test trip without its concealed stay.
    visible_stays = [np.bincount(stays.trip_of_row[~stays.concealed]) for stays in parts.values()]
    moves["trained on"] = np.concatenate(visible_stays) - 1
    moves["all prefixes"] = np.concatenate([np.arange(1, n + 1) for n in moves["trained on"]])
    return pd.DataFrame({name: _length_shares(lengths) for name, lengths in moves.items()})


def _length_shares(lengths: np.ndarray) -> pd.Series:
    lengths = lengths[lengths > 0]
    counts = np.bincount(np.minimum(lengths, LONGEST + 1), minlength=LONGEST + 2)[1:]
    names = [*map(str, range(1, LONGEST + 1)), f"> {LONGEST}", "sequences"]
    return pd.Series([*counts / len(lengths), len(lengths)], names)


def main() -> None:
    """Writes both tables, and a plot of the second."""
    data, output = Path(FLAGS.data), Path(FLAGS.output)
    files = {"train": challenge.file_or_part(data, challenge.TRAIN)}
    if test := challenge.find_part(data, challenge.TEST):
        files["test"] = test
    parts = {name: read_stays(file, BOOKINGS) for name, file in files.items()}
    users = {name: count_users(file) for name, file in files.items()}
    results.publish(output, "table1", table1(parts, users))

    lengths = table2(parts)
    shares = lengths.drop("sequences")
    axes = shares.plot.bar(rot=0, xlabel="moves", ylabel="share", figsize=(8, 3.5))
    axes.figure.set_layout_engine("constrained")
    results.publish(output, "table2", lengths, axes.figure, decimals=3)


if __name__ == "__main__":
    command_line.define_data_and_output()
    command_line.run(main)
