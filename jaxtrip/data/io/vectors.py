"""Vectors for other tools, under the user's ids."""

from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.io.compression import format_suffix
from jaxtrip.data.io.writing import TABLE_SUFFIXES, require_suffix, write_bytes, write_table

_WORD2VEC_SUFFIXES = (".txt", ".vec", ".w2v", ".bin")


def write_vectors(vectors: pd.DataFrame, origins: np.ndarray | None, path: Path) -> None:
    """Writes a table or word2vec's format, whichever the name says."""
    require_suffix(path, (*TABLE_SUFFIXES, *_WORD2VEC_SUFFIXES))
    if format_suffix(path) in _WORD2VEC_SUFFIXES:
        is_binary = format_suffix(path) == ".bin"
        write_bytes(path, lambda file: _write_word2vec(vectors, file, is_binary))
        return
    table = vectors.add_prefix("v").reset_index()
    if origins is not None:
        table.insert(1, "origin", origins)
    write_table(table, path)


def _write_word2vec(vectors: pd.DataFrame, file: IO[bytes], is_binary: bool) -> None:
    has_space = vectors.index.str.contains(r"\s")
    if has_space.any():
        raise JaxtripError(
            f"word2vec's format cannot hold the id {vectors.index[has_space][0]!r}, which has a "
            "space: export to a .parquet file"
        )
    count, width = vectors.shape
    template = " ".join(["%.9g"] * width)
    file.write(f"{count} {width}\n".encode())
    for name, vector in zip(vectors.index, vectors.to_numpy("<f4"), strict=True):
        values = vector.tobytes() if is_binary else (template % tuple(vector)).encode()
        file.write(name.encode() + b" " + values + b"\n")
