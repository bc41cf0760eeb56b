"""Makes the archive of tiny workdirs for a new format: python tests/stored/make.py

Every later version must open the archives as they are, so none is ever made again.
"""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

import jaxtrip
from jaxtrip.core.runs.workdir import FORMAT
from jaxtrip.hotels import demo
from jaxtrip.hotels.config import METHODS, method_named


def make(folder):
    world = jaxtrip.generate(0.001)
    log = world.train.rename(columns={"utrip_id": "session_id", "city_id": "item_id"})
    log = log.assign(step=log["checkin"], price=log["affiliate_id"] / 7)
    log = log.assign(checkin=pd.to_datetime(log["checkin"]).dt.strftime("%d/%m/%Y"))
    columns = jaxtrip.Columns(
        categorical="device_class", numeric="price", dates="checkin", known_next="price"
    )
    tours = world.train.drop(columns="utrip_id").assign(user_id=world.train["user_id"] % 40)
    places = pd.DataFrame({"id": range(50), "lat": range(50), "lon": 5, "kind": [*"ab"] * 25})
    runs = {
        "travellers": (tours, tours[:60], "best", {"places": places}),
        "paper": (world.train, world.test, "paper", {"fold": [0, 1]}),
        "best": (world.train, world.test, "best", {}),
        "log": (log, log[:60], "paper", {"columns": columns}),
    }
    for name, (train, test, preset, more) in runs.items():
        config = jaxtrip.Config.preset(preset, width=8, layers=1, epochs=3, learning_rate=0.02)
        model = jaxtrip.train(train, config, workdir=folder / name, **more)
        keep(folder / name, test, model.recommend(test))
    for method in METHODS:
        tables = demo.tables(method, jaxtrip.hotels.HotelWorld(2, 24, 500, market_names=("1", "2")))
        config = method_named(method, width=8)
        workdir = folder / (f"hotels-{method}" if method in runs else method)
        model = jaxtrip.hotels.fit(
            tables["train"], config, catalog=tables.get("catalog"), workdir=workdir
        )
        if method == "best":
            jaxtrip.hotels.add(workdir, pd.DataFrame({"item_id": [1], "price": [5]}))
            model = jaxtrip.hotels.remove(workdir, [2])
        keep(workdir, tables["test"][:60], model.recommend(tables["test"][:60]))


def keep(workdir, test, expected):
    test.to_parquet(workdir.with_suffix(".input.parquet"))
    expected.to_parquet(workdir.with_suffix(".expected.parquet"))
    # These name the machine, and no command reads what they say.
    for marker in workdir.rglob("commit_success.txt"):
        marker.write_text("")
    shutil.rmtree(workdir / "tensorboard")
    (workdir / "train.log").unlink()


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT}")
    if archive.with_suffix(".tar.xz").exists():
        raise SystemExit(f"{archive}.tar.xz exists, and must stay as it is")
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        shutil.make_archive(archive, "xztar", scratch)
