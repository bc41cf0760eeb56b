"""Serves recommendations over HTTP, with a trip planner page."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.trips import shared
from jaxtrip.core.extras import requires_extra


def define_flags(values: flags.FlagValues) -> None:
    trips = "A trained run; repeat it to average several. With no workdir at all, the demos."
    options.define_paths(values, "workdir", trips, required=False)
    hotels = "A fitted hotel model; repeat it to add one of concepts and one of queries."
    options.define_paths(values, "hotels", hotels, required=False)
    options.define_path(values, "names", "A table of the cities' id and name.", required=False)
    options.define_path(values, "hotel_names", "And one of the hotels'.", required=False)
    shared.define_places(values)
    watch = "Swap in the models whenever they, or the links to them, have changed."
    flags.DEFINE_bool("watch", False, watch, values)
    flags.DEFINE_integer("port", 8000, "0 takes any free one.", 0, 65_535, values)
    host = "The address to listen on. The server has no login: anyone who reaches it is answered."
    flags.DEFINE_string("host", "127.0.0.1", host, values)
    flags.DEFINE_list("allowed_hosts", [], "On loopback, further Host headers to accept.", values)


def run(values: flags.FlagValues) -> None:
    with requires_extra("serve", "serving"):
        from jaxtrip.serving import demo, server
        from jaxtrip.serving.swapping import ModelPaths, SwappableApp

    if values.places and not values.workdir:
        raise flags.Error("--places needs --workdir")
    if values.watch and not (values.workdir or values.hotels):
        raise flags.Error("--watch needs --workdir or --hotels")
    with server.bound(values.host, values.port) as socket:
        if not (values.workdir or values.hotels):
            server.run(demo.app(), socket, values.allowed_hosts)
            return
        tables = values.places, values.names, values.hotel_names
        app = SwappableApp(ModelPaths(values.workdir, values.hotels, *tables))
        if values.watch:
            app.watch()
        server.run(app, socket, values.allowed_hosts)
