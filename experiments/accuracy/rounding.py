"""Does rounding cost accuracy? The paper's model on validation data, with paired intervals.

It trains in float32, with bfloat16 products as a CPU may, and with bfloat16 logits too, as a GPU
does. All three run on any device, with the same seed. Another seed shows how much is noise.
"""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from experiments.accuracy import session_logs
from experiments.accuracy.ablation import split_sessions
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.trips.training import crossval

FLAGS = flags.FLAGS
VARIANTS = {
    "float32": (Plan(), 0),
    "bfloat16 products": (Plan("bfloat16"), 0),
    "bfloat16 logits": (Plan("bfloat16", "whole", for_accelerator=True), 0),
    "float32, another seed": (Plan(), 1),
}


def ranks_with(plan: Plan, seed: int, train: pd.DataFrame, validation: pd.DataFrame) -> np.ndarray:
    """Of every target of the validation sessions."""
    config = jaxtrip.Config(epochs=FLAGS.epochs, seed=seed)
    planned = mock.patch.object(crossval, "choose_plan", lambda *_: plan)
    with planned, tempfile.TemporaryDirectory() as workdir:
        model = jaxtrip.train(train, config, workdir=workdir)
        return model.evaluate(validation, k=session_logs.K, targets="all").ranks["model"]


def main() -> None:
    """Compares each variant with float32."""
    # Otherwise XLA may skip a rounding that gains it nothing.
    os.environ["XLA_FLAGS"] = f"{os.getenv('XLA_FLAGS', '')} --xla_allow_excess_precision=false"
    parts = split_sessions(session_logs.read_log(Path(FLAGS.data)), share=1.0)
    ranks = {name: ranks_with(*variant, *parts) for name, variant in VARIANTS.items()}
    rows = {name: results.compare(found, ranks["float32"]) for name, found in ranks.items()}
    results.publish(Path(FLAGS.output), "rounding", pd.DataFrame(rows).T)


if __name__ == "__main__":
    command_line.define_data_and_output("A log of sessions.")
    flags.DEFINE_integer("epochs", 10, "Passes over the training sessions.")
    command_line.run(main)
