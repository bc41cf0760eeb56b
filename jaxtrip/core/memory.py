"""Gives back memory that is free but that the allocators would keep."""

import pyarrow as pa


def release_memory() -> None:
    """For after work that needed much. Compiling a step leaves half a gigabyte behind."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # That is the C library's, which XLA and NumPy use.
