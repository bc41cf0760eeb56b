"""What does the data look like? The paper's Tables 1 and 2, from any bookings."""

import common
import numpy as np
import pandas as pd

from jaxtrip.data import challenge
from jaxtrip.data.columns import text_column
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from jaxtrip.data.tables import read_table

LONGEST = 10


def describe(file, stays):
    table = read_table(file, BOOKINGS.columns)
    return {
        "users": text_column(table, "user_id").nunique() if "user_id" in table.frame else None,
        "trips": len(stays.lengths),
        "cities": stays.items.nunique(),
        "stays": len(stays),
        "shortest": stays.lengths.min(),
        "longest": stays.lengths.max(),
        "median": np.median(stays.lengths),
    }


def length_shares(lengths):
    """A sequence's length is its number of moves, one fewer than its stays."""
    lengths = lengths[lengths > 0]
    counts = np.bincount(np.minimum(lengths, LONGEST + 1), minlength=LONGEST + 2)[1:]
    names = [*map(str, range(1, LONGEST + 1)), f"> {LONGEST}", "sequences"]
    return pd.Series([*counts / len(lengths), len(lengths)], names)


def main():
    arguments = common.parser(__doc__).parse_args()
    files = {"train": challenge.file_or_part(arguments.data, challenge.TRAIN)}
    if test := challenge.find_part(arguments.data, challenge.TEST):
        files["test"] = test
    parts = {name: read_stays(file, BOOKINGS) for name, file in files.items()}
    first = pd.DataFrame({name: describe(files[name], stays) for name, stays in parts.items()}).T
    common.publish(arguments.output, "table1", first.convert_dtypes())

    moves = {name: stays.lengths - 1 for name, stays in parts.items()}
    # Training sees a test trip without its concealed stay.
    visible = [np.bincount(own.trip_of_row[~own.concealed]) - 1 for own in parts.values()]
    moves["trained on"] = np.concatenate(visible)
    moves["all prefixes"] = np.concatenate([np.arange(n) + 1 for n in moves["trained on"]])
    second = pd.DataFrame({name: length_shares(own) for name, own in moves.items()})
    axes = second[:-1].plot.bar(rot=0, xlabel="moves", ylabel="share", figsize=(8, 3.5))
    axes.figure.set_layout_engine("constrained")
    common.publish(arguments.output, "table2", second, axes.figure, decimals=3)


if __name__ == "__main__":
    main()
