"""The type of text in frames."""

import numpy as np
import pandas as pd
import pyarrow as pa

TEXT = (
    pd.StringDtype("pyarrow_numpy")  # type: ignore[call-overload]
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", np.nan)
)
"""What pandas 3 calls "str". Before that, the name means objects, and turns NaN into "nan"."""


def text_series(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Arrow's values as `TEXT`."""
    return values.cast(pa.large_string()).to_pandas(types_mapper=lambda _: TEXT)
