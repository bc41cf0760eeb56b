"""Serves recommendations over HTTP, with a trip planner page."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.core.extras import requires_extra


def define_flags(values: flags.FlagValues) -> None:
    trips = "A trained run; repeat it to average several. With no workdir at all, the demos."
    options.define_paths(values, "workdir", trips, required=False)
    hotels = "A fitted hotel model; repeat it to add one of concepts and one of queries."
    options.define_paths(values, "hotels", hotels, required=False)
    options.define_path(values, "names", "A table of the cities' id and name.", required=False)
    options.define_path(values, "hotel_names", "And one of the hotels'.", required=False)
    flags.DEFINE_integer("port", 8000, "0 takes any free one.", 0, 65_535, values)
    host = "The address to listen on. The server has no login: anyone who reaches it is answered."
    flags.DEFINE_string("host", "127.0.0.1", host, values)
    flags.DEFINE_list("allowed_hosts", [], "On loopback, further Host headers to accept.", values)


def run(values: flags.FlagValues) -> None:
    with requires_extra("serve", "serving"):
        from jaxtrip.serving import demo, server
        from jaxtrip.serving.app import create_app
    from jaxtrip.data.names import read_names

    with server.bound(values.host, values.port) as socket:
        if values.workdir or values.hotels:
            app = create_app(
                jaxtrip.Recommender(*values.workdir) if values.workdir else None,
                [jaxtrip.hotels.load(workdir) for workdir in values.hotels],
                read_names(values.names),
                read_names(values.hotel_names),
            )
        else:
            app = demo.app()
        server.run(app, socket, values.allowed_hosts)
