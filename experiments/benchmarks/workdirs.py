"""A ten-fold workdir for timing, at the price of training one fold."""

import shutil
from pathlib import Path

from jaxtrip.trips.config import FOLDS


def copy_first_fold(workdir: Path) -> None:
    """Makes the other folds copies of fold 0. Time and memory do not depend on the weights."""
    for fold in range(1, FOLDS):
        shutil.copytree(workdir / "folds/0", workdir / f"folds/{fold}", dirs_exist_ok=True)
