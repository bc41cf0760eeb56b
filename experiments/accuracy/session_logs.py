"""Reads a session log as a frame, so that a script can split it before jaxtrip sees it."""

from pathlib import Path

import pandas as pd

from jaxtrip.data.io.headers import tidy_header

K = 20
"""Session logs are scored at this length, as in the literature."""


def read_log(file: Path) -> pd.DataFrame:
    """Reads Parquet with its stored types, or else CSV or TSV as text."""
    if file.suffix.lower() in (".parquet", ".pq"):
        log = pd.read_parquet(file, dtype_backend="numpy_nullable")
    else:
        separator = "\t" if ".tsv" in file.suffixes else ","
        log = pd.read_csv(file, sep=separator, dtype="str", keep_default_na=False, na_values=[""])
    return log.rename(columns=tidy_header)
