"""Trains the next-destination model and scores it out of fold."""

import functools
import shlex
from pathlib import Path
from typing import Any

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.trips.config import DEMO_SETTINGS, nearest_preset

_DEMO_NOTICE = "This is a demo on generated data, which says nothing of accuracy on real trips."


def define_flags(values: flags.FlagValues) -> None:
    data = "A table, or a folder of the challenge's files. Without it, a demo."
    options.define_path(values, "data", data, required=False)
    places = "A table of the items: an id and any of name, coordinates, region and attributes."
    options.define_path(values, "places", places, required=False)
    preset = (
        "paper, as by default for the challenge's columns, or best, as for any others. The "
        "defaults shown below are the paper's; a flag overrides either."
    )
    flags.DEFINE_string("preset", None, preset, values)
    flags.DEFINE_string("fold", "0", "Which of the ten folds to train: 3, 0,1 or all.", values)
    refit = "Then train one model on every trip, for the epochs that the folds chose."
    flags.DEFINE_bool("refit", None, refit, values)
    earlier = "A trained workdir to start from, with its settings and a quarter of its epochs."
    options.define_path(values, "init_from", earlier, required=False)
    workdir = "Where the run is kept. By default under runs/, named from the data and settings."
    options.define_path(values, "workdir", workdir, required=False)
    options.define_json(values)
    options.define_config(values, jaxtrip.Columns, "columns")
    options.define_config(values, jaxtrip.Config)

    cluster = {"flag_values": values, **options.in_group("several machines")}
    distributed = (
        "Spread the folds, or a fold's batches, over the processes of a Slurm or Open MPI job."
    )
    flags.DEFINE_bool("distributed", False, distributed, **cluster)
    flags.DEFINE_string(
        "coordinator", None, "Without a scheduler: process 0's HOST:PORT.", **cluster
    )
    flags.DEFINE_integer("processes", None, "With it, the number of processes.", **cluster)
    flags.DEFINE_integer("process", None, "With it, this process's number, from 0.", **cluster)
    flags.DEFINE_integer(
        "join_seconds", 300, "How long to wait for the other processes.", **cluster
    )


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.progress import log
    from jaxtrip.data.synthetic.bookings import demo_world

    is_demo, named_columns = values.data is None, options.given_settings(values, jaxtrip.Columns)
    train = functools.partial(
        jaxtrip.train,
        config=_config(values, is_demo),
        columns=jaxtrip.Columns(**named_columns) if named_columns else None,
        places=values.places,
        fold=values.fold,
        refit=values.refit,
        init_from=values.init_from,
        workdir=values.workdir,
        cluster=_cluster(values),
    )
    if is_demo:
        log.info("No --data was given. %s", _DEMO_NOTICE)
        demo = demo_world().bookings
        model = train(demo.train, label="demo")
        data = model.workdir.path / "demo"
        demo.write(data)
    else:
        data = values.data
        model = train(data)
    report, workdir = model.out_of_fold(), model.workdir.path
    figures = {"workdir": str(workdir), "folds": model.folds, "refit": model.is_refit}
    figures |= {"demo": is_demo, "preset": nearest_preset(model.config), **report.as_json()}
    figures["devices"] = model.devices_used
    figures["verdict"] = verdict = model.verdict()
    notice = f"{_DEMO_NOTICE}\n" if is_demo else ""
    suggestion = shlex.join([*_next_command(workdir, data), *options.reading_flags(values)])
    options.show(values, figures, f"\n{notice}{report}\n\nNext:\n  {suggestion}\n\n{verdict}")


def _config(values: flags.FlagValues, is_demo: bool) -> jaxtrip.Config | dict[str, Any]:
    settings = options.given_settings(values, jaxtrip.Config)
    if is_demo and not values.init_from and values.preset != "best":
        settings = DEMO_SETTINGS | settings
    return settings if values.preset is None else jaxtrip.Config.preset(values.preset, **settings)


def _cluster(values: flags.FlagValues) -> "jaxtrip.Cluster | None":
    by_hand = values.coordinator, values.processes, values.process
    if values.distributed or any(value is not None for value in by_hand):
        return jaxtrip.Cluster(*by_hand, values.join_seconds)
    if values["join_seconds"].present:
        raise flags.Error("--join_seconds needs --distributed or --coordinator")
    return None


def _next_command(workdir: Path, data: Path) -> list[str]:
    from jaxtrip.data import challenge

    test_file = challenge.find_part(data, challenge.TEST)
    trips = test_file or challenge.file_or_part(data, challenge.TRAIN)
    return [
        "jaxtrip",
        "predict",
        f"--workdir={workdir}",
        f"--data={trips}",
        "--output=submission.csv",
    ]
