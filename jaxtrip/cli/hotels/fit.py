"""Fits hotel vectors by one of the methods."""

import dataclasses
import shlex
from pathlib import Path

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared
from jaxtrip.hotels.config import METHODS, method_named

_DEMO_NOTICE = "This is a demo on a generated world, which says nothing of accuracy on real data."
_SUGGESTIONS = {"concepts": ["search", "--concept=beach"], "queries": ["complete", "--query=ski"]}


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("method", "listing2vec", f"One of: {', '.join(METHODS)}.", values)
    paths = {
        "events": "Clicks, or reviews for concepts, or searches for queries. Without, a demo.",
        "catalog": "What is known of the hotels. Those without events get imputed vectors.",
        "workdir": "Where the model is kept. By default under runs/, named from the method.",
        "align_to": "A fitted workdir to draw the vectors to or, for concepts, to start from.",
        "rules": "For types and concepts, your edit of the file that `hotels rules` prints.",
    }
    for name, meaning in paths.items():
        options.define_path(values, name, meaning, required=False)
    options.define_json(values)
    saving = "The least time between two saves of progress."
    flags.DEFINE_float("checkpoint_seconds", 30, saving, lower_bound=0, flag_values=values)
    for fields in _settings().values():
        methods_by_default: dict[object, list[str]] = {}
        for method, field in fields.items():
            methods_by_default.setdefault(field.default, []).append(method)
        defaults = "; ".join(
            f"{default}" + f" for {', '.join(own)}" * (len(own) < len(METHODS))
            for default, own in methods_by_default.items()
        )
        field = next(iter(fields.values()))
        options.define_field(values, field, None, f" Default: {defaults}.")
    options.define_config(values, hotels.EventColumns)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.progress import log
    from jaxtrip.hotels import demo

    settings = {name: values[name].value for name in _settings() if values[name].present}
    config, is_demo = method_named(values.method, **settings), values.events is None
    workdir = values.workdir or Path("runs", f"{'demo' if is_demo else 'hotels'}-{config.name}")
    if is_demo and values.catalog:
        raise flags.Error("--catalog needs --events")
    if is_demo:
        log.info("No --events were given. %s", _DEMO_NOTICE)
    tables = demo.tables(config.name) if is_demo else {}
    model = hotels.fit(
        tables.get("train", values.events),
        config,
        catalog=tables.get("catalog", values.catalog),
        columns=hotels.EventColumns(**options.given_settings(values, hotels.EventColumns)),
        align_to=values.align_to,
        rules=values.rules,
        workdir=workdir,
        checkpoint_seconds=values.checkpoint_seconds,
    )
    counts, sentence = shared.origins(model)
    figures = {"workdir": str(workdir), "method": config.name, "demo": is_demo, "vectors": counts}
    lines = [f"Fitted {config.name} into {workdir}. {sentence}"]
    if model.fitted.ranking:
        lines.append("A ranker was fitted to the lists shown.")
    if is_demo:
        demo.write(tables, workdir)
        lines += ["", _DEMO_NOTICE, str(model.evaluate(tables["test"]))]
    events = demo.held_out(workdir) if is_demo else values.events
    command, *rest = _SUGGESTIONS.get(
        config.name, ["recommend", f"--events={events}", "--output=recommendations.csv"]
    )
    suggestion = shlex.join(["jaxtrip", "hotels", command, f"--workdir={workdir}", *rest])
    options.show(values, figures, "\n".join([*lines, "", "Next:", f"  {suggestion}"]))


def _settings() -> dict[str, dict[str, dataclasses.Field]]:
    """Each setting's field in each method that has it."""
    settings: dict[str, dict[str, dataclasses.Field]] = {}
    for method, config in METHODS.items():
        for field in dataclasses.fields(config):
            settings.setdefault(field.name, {})[method] = field
    return settings
