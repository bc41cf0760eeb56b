"""The real data sets, split into train and test. docs/datasets.md says where each can be had."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Split(NamedTuple):
    """The events to fit and to score, and the hotels' catalogue if there is one."""

    train: pd.DataFrame
    test: pd.DataFrame
    catalog: pd.DataFrame | None = None


def split(
    frame: pd.DataFrame, column: str, validation: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test, where test has a random fifth of the `column`'s values.

    With `validation`, that fifth is left out and a second one takes its place.
    """
    values, _ = pd.factorize(frame[column], sort=True)
    fifth = np.random.default_rng(0).permutation(values.max() + 1)[values] % 5
    scored = 1 if validation else 0
    return frame[fifth > scored], frame[fifth == scored]


@dataclasses.dataclass(frozen=True)
class RealData:
    """The folder of the data sets. With `validation`, a part of train stands in for each test."""

    folder: Path
    validation: bool

    def cities(self) -> Split:
        """trivago's sessions in 41 cities, which come split."""
        train = pd.read_csv(self.folder / "trivago_cities/train.csv.gz")
        if self.validation:
            return Split(*split(train, "session_id"))
        return Split(train, pd.read_csv(self.folder / "trivago_cities/test.csv.gz"))

    def countries(self) -> Split:
        """trivago's sessions in Japan and Germany, split by session."""
        events = pd.read_csv(self.folder / "trivago_two_countries/train.csv.gz")
        return Split(*split(events, "session_id", self.validation))

    def challenge_log(self) -> Split:
        """trivago's raw events in many cities, with lists and their prices, split by user."""
        events = pd.read_parquet(self.folder / "trivago_sessions_100k/events.parquet")
        return Split(*split(events, "user_id", self.validation))

    def rio(self) -> Split:
        """trivago's click-outs in Rio, split by user."""
        events = pd.read_csv(self.folder / "trivago_rio/clickouts.csv.gz")
        events = events.drop(columns="pos_item_id")  # It gives the answer away.
        catalog = pd.read_csv(self.folder / "trivago_rio/item_metadata.csv.gz")
        return Split(*split(events, "user_id", self.validation), catalog)

    def tripadvisor(self) -> Split:
        """The stays of named reviewers in hotels whose city is known, split by reviewer."""
        ratings = pd.read_parquet(self.folder / "tripadvisor/ratings.parquet")
        catalog = pd.read_parquet(self.folder / "tripadvisor/hotels.parquet").dropna(subset="city")
        kept = (ratings["user_id"] >= 0) & ratings["hotel_id"].isin(catalog["hotel_id"])
        stays = ratings.loc[kept, ["user_id", "hotel_id", "date"]].dropna()
        return Split(*split(stays, "user_id", self.validation), catalog)
