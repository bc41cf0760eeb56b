"""Learning curves for TensorBoard."""

import time
from pathlib import Path

import pandas as pd


def write_scalars(folder: Path, curve: pd.DataFrame) -> None:
    """Each column by `epoch`, in a file of its own and with no thread left behind."""
    from tensorboardX import event_file_writer, summary
    from tensorboardX.proto.event_pb2 import Event

    folder.mkdir(parents=True, exist_ok=True)
    suffix = f".{curve['epoch'].iloc[0]:06}"
    writer = event_file_writer.EventsWriter(str(folder.resolve() / "events"), suffix)
    for name, column in curve.drop(columns="epoch").items():
        for epoch, value in zip(curve["epoch"], column, strict=True):
            scalar = summary.scalar(name, value)
            writer.write_event(Event(wall_time=time.time(), step=epoch, summary=scalar))
    writer.close()
