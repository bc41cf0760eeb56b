"""The paper's runs: their configs, read from the flag files, and their training."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from absl import flags

import jaxtrip
from experiments.accuracy import session_logs
from jaxtrip.cli import options
from jaxtrip.cli.trips import train
from jaxtrip.data.schema import SESSIONS

_TEST_SESSIONS = 3000
FLAG_FILES = Path(__file__).parent / "flags"


def read_flag_file(name: str) -> flags.FlagValues:
    """Parses a file such as "many_to_many/gru_tied" with the flags of `jaxtrip train`."""
    values = flags.FlagValues()
    train.define_flags(values)
    values(["jaxtrip", f"--flagfile={FLAG_FILES / name}.flags"])
    return values


def read_config(name: str) -> jaxtrip.Config:
    """The config that a flag file gives."""
    values = read_flag_file(name)
    return jaxtrip.Config.preset(values.preset, **options.given_settings(values, jaxtrip.Config))


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains variants of the paper's model. Scripts with the same `output` share their runs."""

    data: Path
    output: Path
    fold: str
    epochs: int
    test: Path | None = None
    """If given, every prefix of some of its sessions is scored, and not the held-out trips."""

    @classmethod
    def from_flags(cls, values: flags.FlagValues) -> "Trainer":
        """The trainer that `command_line.define_training_flags` describes."""
        test = Path(values.test) if values.test else None
        return cls(Path(values.data), Path(values.output), values.fold, values.epochs, test)

    def out_of_fold_ranks(self, config: jaxtrip.Config) -> Mapping[str, np.ndarray]:
        """Trains or resumes a run, and returns the ranks by the model and by each baseline."""
        config = dataclasses.replace(config, epochs=self.epochs)
        if config.mode == "many_to_one":  # It ignores the weighting, so one run serves for all.
            config = dataclasses.replace(config, weighting="none")
        tying = "tied" if config.tied else "untied"
        name = "-".join([config.mode, config.cell, tying, config.weighting, config.batching])
        model = jaxtrip.train(self.data, config, fold=self.fold, workdir=self.output / name)
        if self.test is None:
            return model.out_of_fold().ranks
        test = session_logs.read_log(self.test)
        sessions = test[SESSIONS.trip].drop_duplicates().sample(frac=1, random_state=0)
        sample = test[test[SESSIONS.trip].isin(sessions[:_TEST_SESSIONS])]
        return model.evaluate(sample, targets="all").ranks
