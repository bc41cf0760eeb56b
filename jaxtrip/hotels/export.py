"""Vectors for other tools, under the user's own ids."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing
from jaxtrip.data.writing import is_table_name, write_table


def write_vectors(vectors: pd.DataFrame, origins: np.ndarray | None, path: Path) -> None:
    """A table if the name is a table's; otherwise word2vec's format, binary for .bin."""
    if is_table_name(path):
        table = vectors.add_prefix("v").reset_index()
        if origins is not None:
            table.insert(1, "origin", origins)
        write_table(table, path)
        return
    if (spaced := vectors.index.str.contains(r"\s")).any():
        raise JaxtripError(
            f"word2vec's format cannot hold the id {vectors.index[spaced][0]!r}, which has a "
            "space: export to a .parquet file"
        )
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write("{} {}\n".format(*vectors.shape).encode())
        text = " ".join(["%.9g"] * vectors.shape[1])
        for name, vector in zip(vectors.index, vectors.to_numpy("<f4"), strict=True):
            values = vector.tobytes() if path.suffix == ".bin" else (text % tuple(vector)).encode()
            file.write(name.encode() + b" " + values + b"\n")
