"""Each feature as a command, as a call in Python, and where it has one, as a request."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import jaxtrip
from experiments.benchmarks import inputs
from jaxtrip import hotels

SETTINGS = {"epochs": 1, "width": 32, "negatives": 1024}
"""Of `best`. The model is small, so that its arithmetic hides nothing else."""
TABLE_OF_METHOD = {
    **dict.fromkeys(["best", "listing2vec", "item2vec", "hotel2vec", "als", "bpr"], "clicks"),
    "types": "inquiries",
    "concepts": "reviews",
    "queries": "searches",
}
PLANNED_STAYS, BATCH = 500, 32
CONCEPT, QUERY = "family friendly", "market 1"


class Request(NamedTuple):
    """Of a server that was started with the flag `served`."""

    served: str
    path: str
    body: object = None


class Job(NamedTuple):
    """Paths are within the input's folder. A job that trains `makes` a workdir."""

    name: str
    command: str
    call: Callable[[], object] | None = None
    request: Request | None = None
    makes: str | None = None


def prepare(name: str, folder: Path) -> list[Job]:
    """Writes an input's tables into the folder, and gives its jobs in the order they must run."""
    return list(_trip_jobs(name, folder) if name in inputs.TRIPS else _hotel_jobs(name, folder))


def _trip_jobs(name: str, folder: Path) -> Iterator[Job]:
    train, test, columns, places = inputs.TRIPS[name]()
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    given = " ".join(f"--{flag}={value}" for flag, value in (columns or {}).items())
    named = {"columns": jaxtrip.Columns(**columns)} if columns else {}
    yield Job("read", f"inspect --data=train.csv {given}", _call("inspect", "train.csv", **named))
    if places is not None:
        places.to_csv(folder / "places.csv", index=False)
        given, named["places"] = f"{given} --places=places.csv", "places.csv"
    given += "".join(f" --{flag}={value}" for flag, value in SETTINGS.items())
    config = jaxtrip.Config.preset("best", **SETTINGS)
    yield Job(
        "train",
        f"train --data=train.csv --preset=best --workdir=run {given}",
        _call("train", "train.csv", config, workdir="run", **named),
        makes="run",
    )
    trip = test[test.iloc[:, 0] == test.iloc[0, 0]] if "session_id" in test else test[:4]
    body = {"stays": trip.astype("str").to_dict("records")}
    yield Job(
        "predict",
        "predict --workdir=run --data=test.csv --output=out.csv",
        _method("run", "recommend", "test.csv"),
        Request("--workdir=run", "/v1/next", body),
    )
    yield from _decision_jobs(test, trip, body, folder)
    yield Job(
        "evaluate", "evaluate --workdir=run --data=test.csv", _method("run", "evaluate", "test.csv")
    )
    yield Job("report", "report --workdir=run --output=out.html", functools.partial(_report, "run"))


def _decision_jobs(
    test: pd.DataFrame, trip: pd.DataFrame, body: dict[str, object], folder: Path
) -> Iterator[Job]:
    """They follow training. Plans are for the test table's first `PLANNED_STAYS`."""
    test[:PLANNED_STAYS].to_csv(folder / "some.csv", index=False)
    seen = set(pd.read_csv(folder / "train.csv").filter(["city_id", "item_id"]).iloc[:, 0])
    stays = [str(item) for item in trip.filter(["city_id", "item_id"]).iloc[:, 0]]
    item = str(next(id for id in test.filter(["city_id", "item_id"]).iloc[:, 0] if id in seen))
    rules = {"exclude_visited": True, "where": "stays>1"}

    def job(name: str, command: str, call: Callable[[], object], *request: object) -> Job:
        word, _, flags = command.partition(" ")
        asked = Request("--workdir=run", *request) if request else None
        return Job(name, f"{word} --workdir=run {flags}", call, asked)

    yield job(
        "predict with rules",
        "predict --data=test.csv --output=out.csv --exclude_visited --where='stays>1'",
        _method("run", "recommend", "test.csv", **rules),
        "/v1/next",
        body | rules,
    )
    yield job(
        "probabilities, or a batch",
        "predict --data=some.csv --output=out.csv --long",
        _method("run", "probabilities", "some.csv"),
        "/v1/next",
        {"trips": [body] * BATCH},
    )
    plan = "plan --data=some.csv --output=out.csv"
    yield job("plan", plan, _method("run", "plan", "some.csv"), "/v1/plan", body)
    yield job(
        "explain",
        f"explain --stays={','.join(stays)} --item={item}",
        _method("run", "explain", stays, item),
        "/v1/explain",
        body | {"item": item},
    )
    similar = _method("run", "similar", item)
    yield job("similar", f"similar --item={item}", similar, f"/v1/similar?item={item}")
    yield job("export", "export --output=out.parquet", _method("run", "export", "out.parquet"))
    compare = _call("compare", "run", "run", "test.csv")
    yield job("compare", "compare --workdir=run --data=test.csv", compare)


def _hotel_jobs(name: str, folder: Path) -> Iterator[Job]:
    world = inputs.HOTELS[name]
    for table in {"catalog", *TABLE_OF_METHOD.values()}:
        getattr(world, table).to_csv(folder / f"{table}.csv", index=False)
    later = hotels.HotelWorld(world.markets, world.hotels_per_market, world.sessions // 10, seed=1)
    later.events.assign(session_id=-later.events["session_id"]).to_csv(
        folder / "test.csv", index=False
    )
    world.catalog.assign(item_id=-world.catalog["item_id"]).to_csv(folder / "new.csv", index=False)
    yield Job("read", "hotels inspect --events=clicks.csv", _call("hotels.inspect", "clicks.csv"))
    for method, table in TABLE_OF_METHOD.items():
        catalog = {} if method == "queries" else {"catalog": "catalog.csv"}
        yield Job(
            f"fit {method}",
            f"hotels fit --method={method} --events={table}.csv --workdir={method}"
            + " --catalog=catalog.csv" * bool(catalog),
            _call("hotels.fit", f"{table}.csv", method, workdir=method, **catalog),
            makes=method,
        )

    def job(
        command: str,
        flags: str,
        method: str,
        *arguments: object,
        path: str = "",
        body: object = None,
        workdir: str = "best",
    ) -> Job:
        request = Request(f"--hotels={workdir}", f"/v1/hotels/{path}", body) if path else None
        return Job(
            command,
            f"hotels {command} --workdir={workdir} {flags}",
            _method(workdir, method, *arguments),
            request,
        )

    hotel, tested = world.clicks["item_id"][0], "--events=test.csv --output=out.csv"
    session = {"events": [{"item_id": str(hotel)}]}
    yield job("recommend", tested, "recommend", "test.csv", path="rank", body=session)
    yield job(
        "rank",
        tested,
        "rank",
        "test.csv",
        path="rank",
        body=session | {"candidates": list(range(1, 26))},
    )
    yield job("similar", f"--hotel={hotel}", "similar", str(hotel), path=f"similar?hotel={hotel}")
    yield from _site_jobs(world, session)
    yield job("evaluate", "--events=test.csv", "evaluate", "test.csv")
    yield job("export", "--output=out.parquet", "export", "out.parquet")
    yield job("list", "--output=out.csv", "hotels")
    yield job(
        "search",
        f"--concept='{CONCEPT}'",
        "search",
        CONCEPT,
        path=f"search?concept={CONCEPT}",
        workdir="concepts",
    )
    yield job(
        "complete",
        f"--query='{QUERY}'",
        "complete",
        QUERY,
        path=f"complete?query={QUERY}",
        workdir="queries",
    )
    yield Job(
        "report",
        "report --workdir=best --output=out.html",
        functools.partial(_report, "best"),
    )
    yield job("add", "--catalog=new.csv", "with_hotels", "new.csv")
    yield job("remove", f"--hotel={hotel}", "without_hotels", [hotel])


def _site_jobs(world: hotels.HotelWorld, session: dict) -> Iterator[Job]:
    recommend, user = (
        "hotels recommend --output=out.csv --workdir=",
        str(world.clicks["user_id"][0]),
    )
    yield Job(
        "recommend with rules",
        f"{recommend}best --events=test.csv --where='sessions>1' --columns=sessions",
        _method("best", "recommend", "test.csv", where="sessions>1", columns="sessions"),
        Request("--hotels=best", "/v1/hotels/rank", session | {"where": "sessions>1"}),
    )
    yield Job(
        "recommend by user",
        f"{recommend}als --events=test.csv --by_user",
        _method("als", "recommend", "test.csv", by_user=True),
    )
    yield Job(
        "recommend by id",
        f"{recommend}als --users=clicks.csv",
        _method("als", "recommend", users="clicks.csv"),
        Request("--hotels=als", f"/v1/hotels/recommend?user={user}", None),
    )
    yield Job(
        "popular",
        "hotels popular --workdir=best",
        _method("best", "popular"),
        Request("--hotels=best", "/v1/hotels/popular", None),
    )
    yield Job(
        "similar --all",
        "hotels similar --workdir=best --all --output=out.csv",
        _method("best", "similar_all", wide=True),
    )
    yield Job(
        "export --retrieval",
        "hotels export --workdir=best --retrieval --output=out.parquet",
        _method("best", "export", "out.parquet", retrieval=True),
    )
    yield Job(
        "query vectors",
        "hotels export --workdir=best --retrieval --events=test.csv --output=out.parquet",
        _method("best", "query_vectors", "test.csv"),
        Request("--hotels=best", "/v1/hotels/query_vector", session),
    )
    yield Job(
        "nightly fit",
        "hotels fit --events=clicks.csv --init_from=best --workdir=tonight",
        _call("hotels.fit", "clicks.csv", init_from="best", workdir="tonight"),
        makes="tonight",
    )
    yield Job(
        "compare",
        "hotels compare --events=clicks.csv",
        _call("hotels.compare", "clicks.csv"),
    )


def _call(function: str, *arguments: object, **keywords: object) -> Callable[[], object]:
    """By name, so that it can be sent to a process that has imported nothing yet."""
    return functools.partial(_call_now, function, *arguments, **keywords)


def _call_now(function: str, *arguments: object, **keywords: object) -> object:
    package, _, name = function.rpartition(".")
    return getattr(hotels if package else jaxtrip, name)(*arguments, **keywords)


def _method(
    workdir: str, name: str, *arguments: object, **keywords: object
) -> Callable[[], object]:
    return functools.partial(_method_now, workdir, name, *arguments, **keywords)


def _method_now(workdir: str, name: str, *arguments: object, **keywords: object) -> object:
    return getattr(_loaded(workdir), name)(*arguments, **keywords)


@functools.cache
def _loaded(workdir: str) -> object:
    return hotels.load(workdir) if workdir in TABLE_OF_METHOD else jaxtrip.Recommender(workdir)


def _report(workdir: str) -> None:
    from jaxtrip.reporting.page import write_report

    write_report([workdir], "out.html")
