"""Trains the next-destination model and scores it out of fold."""

import dataclasses
import functools
import shlex
from pathlib import Path

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.trips.config import DEMO_SCALE, DEMO_SETTINGS

_DEMO_NOTICE = "This is a demo on generated data, which says nothing of accuracy on real trips."


def define_flags(values: flags.FlagValues) -> None:
    data = "A CSV or Parquet file, or a folder of the challenge's files. Without it, a demo."
    options.define_path(values, "data", data, required=False)
    flags.DEFINE_string("fold", "0", "Which of the ten folds to train: 3, 0,1 or all.", values)
    refit = "Then train one model on every trip, for the epochs that the folds chose."
    flags.DEFINE_bool("refit", None, refit, values)
    earlier = "A trained workdir to go on from, with its settings and a quarter of its epochs."
    options.define_path(values, "init_from", earlier, required=False)
    workdir = "Where the run is kept. By default under runs/, named from the data and settings."
    options.define_path(values, "workdir", workdir, required=False)
    options.define_json(values)
    preset = "paper or best. The defaults shown below are the paper's; a flag overrides either."
    flags.DEFINE_string("preset", "paper", preset, values)
    options.define_config(values, jaxtrip.Config)
    options.define_config(values, jaxtrip.Columns)
    distributed = "Spread the folds over the processes of a Slurm or Open MPI job."
    flags.DEFINE_bool("distributed", False, distributed, values)
    flags.DEFINE_string("coordinator", None, "Or by hand: process 0's HOST:PORT,", values)
    flags.DEFINE_integer("processes", None, "the number of processes,", flag_values=values)
    flags.DEFINE_integer("process", None, "and this one's number, from 0.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.cluster import Cluster
    from jaxtrip.core.progress import log
    from jaxtrip.trips.inheritance import going_on
    from jaxtrip.trips.workdir import Workdir

    settings, is_demo = options.given_settings(values, jaxtrip.Config), values.data is None
    config = jaxtrip.Config.preset(
        values.preset, **(DEMO_SETTINGS | settings if is_demo else settings)
    )
    if values.init_from and not values["preset"].present:
        config = dataclasses.replace(going_on(Workdir.open(values.init_from)), **settings)
    by_hand = values.coordinator, values.processes, values.process
    cluster = Cluster(*by_hand) if values.distributed or by_hand != (None,) * 3 else None
    named = options.given_settings(values, jaxtrip.Columns)
    columns = jaxtrip.Columns(**named) if named else None
    train = functools.partial(
        jaxtrip.train,
        config=config,
        columns=columns,
        fold=values.fold,
        refit=values.refit,
        init_from=values.init_from,
        workdir=values.workdir,
        cluster=cluster,
    )
    if is_demo:
        log.info("No --data was given. %s", _DEMO_NOTICE)
        demo = jaxtrip.generate(DEMO_SCALE)
        model = train(demo.train, label="demo")
        data = model.workdir.path / "demo"
        demo.write(data)
    else:
        data = values.data
        model = train(data)
    report, workdir = model.out_of_fold(), model.workdir.path
    figures = {"workdir": str(workdir), "folds": model.folds, "refit": model.is_refit}
    figures |= {"demo": is_demo, **report.as_json()}
    notice = f"{_DEMO_NOTICE}\n" * is_demo
    options.show(values, figures, f"\n{notice}{report}\n\nNext:\n  {_next_command(workdir, data)}")


def _next_command(workdir: Path, data: Path) -> str:
    from jaxtrip.data import challenge

    trips = challenge.find_part(data, challenge.TEST) or challenge.file_or_part(
        data, challenge.TRAIN
    )
    return shlex.join(
        ["jaxtrip", "predict", f"--workdir={workdir}", f"--data={trips}", "--output=submission.csv"]
    )
