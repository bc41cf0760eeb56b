"""Learning curves for TensorBoard."""

from pathlib import Path

import pandas as pd


def write_scalars(folder: Path, curve: pd.DataFrame) -> None:
    """Writes each column of `curve` against its `epoch` column, into a new event file."""
    from tensorboardX import SummaryWriter  # Only training needs it.

    if curve.empty:
        return
    # With room for every event, a writer thread that dies on a full disk blocks nobody.
    room, suffix = curve.size + 2, f".{curve['epoch'].iloc[0]:06}"
    with SummaryWriter(str(folder.resolve()), max_queue=room, filename_suffix=suffix) as writer:
        for name, column in curve.drop(columns="epoch").items():
            for epoch, value in zip(curve["epoch"], column, strict=True):
                writer.add_scalar(str(name), value, epoch)
