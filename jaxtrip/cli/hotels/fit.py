"""Fits hotel vectors by one of the methods."""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared
from jaxtrip.core.settings import SettingInfo, describe_settings
from jaxtrip.hotels.config import METHODS, MethodName, method_named

_DEMO_NOTICE = "This is a demo on a generated world, which says nothing of accuracy on real data."
_MAX_METHODS_IN_HEADING = 2


def define_flags(values: flags.FlagValues) -> None:
    method = f"One of: {', '.join(METHODS)}. By default best, or the one that the workdir holds."
    flags.DEFINE_string("method", None, method, values)
    paths = {
        "events": "Clicks, or reviews for concepts, or searches for queries. Without, a demo.",
        "catalog": "What is known of the hotels. Those without events get imputed vectors.",
        "workdir": "Where the model is kept. By default under runs/, named from the method.",
        "align_to": "A fitted workdir to draw the vectors to or, for concepts, to start from.",
        "init_from": "An earlier workdir to go on from. Its settings are the defaults.",
        "rules": "For types and concepts, your edit of the file that `hotels rules` prints.",
    }
    for name, meaning in paths.items():
        options.define_path(values, name, meaning, required=False)
    shared.define_test_after(values, "Later events are held back, for `evaluate`.")
    options.define_json(values)
    saving = "The least time between two saves of progress."
    flags.DEFINE_float("checkpoint_seconds", 30, saving, lower_bound=0, flag_values=values)
    for by_method in _settings().values():
        first = next(iter(by_method.values()))
        # The flag has no default, since that depends on the method.
        remark = f" Default: {_describe_defaults(by_method)}."
        options.define_setting(values, first, None, remark, group=_heading(list(by_method)))
    options.define_config(values, hotels.EventColumns, group="columns of the events")


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.progress import log
    from jaxtrip.hotels import demo
    from jaxtrip.hotels.fitting import default_method

    settings = {name: values[name].value for name in _settings() if values[name].present}
    earlier = hotels.load(values.init_from) if values.init_from else None
    method = values.method or (earlier.config.name if earlier else default_method(values.workdir))
    if earlier and earlier.config.name == method:
        settings = dataclasses.asdict(earlier.config) | settings
    config, is_demo = method_named(method, **settings), values.events is None
    workdir = values.workdir or Path("runs", f"{'demo' if is_demo else 'hotels'}-{config.name}")
    if is_demo and (values.catalog or earlier):
        raise flags.Error(f"--{'init_from' if earlier else 'catalog'} needs --events")
    if is_demo:
        log.info("No --events were given. %s", _DEMO_NOTICE)
    tables = demo.tables(config.name) if is_demo else {}
    model = hotels.fit(
        tables.get("train", values.events),
        config,
        catalog=tables.get("catalog", values.catalog),
        columns=hotels.EventColumns(**options.given_settings(values, hotels.EventColumns)),
        align_to=values.align_to,
        init_from=earlier,
        test_after=values.test_after,
        rules=values.rules,
        workdir=workdir,
        checkpoint_seconds=values.checkpoint_seconds,
    )
    counts, sentence = shared.count_origins(model)
    figures = {"workdir": str(workdir), "method": config.name, "demo": is_demo, "vectors": counts}
    lines = [f"Fitted {config.name} into {workdir}. {sentence}"]
    if model.fitted.ranker is not None:
        lines.append("A ranker was fitted to the lists shown.")
    if is_demo:
        demo.write(tables, workdir)
        lines += ["", _DEMO_NOTICE, str(model.evaluate(tables["test"]))]
    events = demo.held_out(workdir) if is_demo else values.events
    lines += ["", "Next:", f"  {_next_command(values, config.name, workdir, events)}"]
    options.show(values, figures, "\n".join(lines))


def _settings() -> dict[str, dict[str, SettingInfo]]:
    """By the name of each setting, its declaration in each method that has it."""
    settings: dict[str, dict[str, SettingInfo]] = {}
    for method, config_type in METHODS.items():
        for info in describe_settings(config_type):
            settings.setdefault(info.name, {})[method] = info
    return settings


def _heading(methods: list[str]) -> str:
    """The heading in --help of a setting that these methods have."""
    if len(methods) == len(METHODS):
        return "settings of every method"
    if len(methods) > _MAX_METHODS_IN_HEADING:
        return "settings of several methods"
    return f"settings of {' and '.join(methods)}"


def _describe_defaults(by_method: Mapping[str, SettingInfo]) -> str:
    """Such as "64 for als, bpr; 32 for types", or only the value if all methods share it."""
    methods_by_default: dict[object, list[str]] = {}
    for method, info in by_method.items():
        default = "from the data" if info.default is None else info.default
        methods_by_default.setdefault(default, []).append(method)
    return "; ".join(
        str(default) if len(methods) == len(METHODS) else f"{default} for {', '.join(methods)}"
        for default, methods in methods_by_default.items()
    )


def _next_command(values: flags.FlagValues, method: MethodName, workdir: Path, events: Path) -> str:
    if method == "concepts":
        command, arguments = "search", ["--concept=beach"]
    elif method == "queries":
        command, arguments = "complete", ["--query=ski"]
    else:
        command, arguments = "recommend", [f"--events={events}", "--output=recommendations.csv"]
        arguments += options.reading_flags(values)
    return shlex.join(["jaxtrip", "hotels", command, f"--workdir={workdir}", *arguments])
