"""The users that a factorisation keeps, as sessions to score."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.hotels.inference.blend import SeenHotels
from jaxtrip.hotels.inference.hotel_model import HotelModel, Sessions
from jaxtrip.hotels.methods.users import UsersState
from jaxtrip.hotels.model.inventory import EVERYWHERE


class KnownUsers:
    """Of one model."""

    def __init__(self, model: HotelModel) -> None:
        state, self._model, self.ids = model.embedding.state, model, model.embedding.terms
        histories = state.histories if isinstance(state, UsersState) else None
        self.are_kept = histories is not None
        users, hotels = np.zeros((2, 0), int) if histories is None else histories
        self._had = count_pairs(users, hotels, (len(self.ids), len(model.inventory))).sign()
        self._latest = np.full(len(self.ids), UNKNOWN)
        self._latest[users] = hotels

    def require(self) -> None:
        """It is an error if there are none."""
        if not self.are_kept:
            raise JaxtripError(
                f"this model of {self._model.config.name} keeps no users. Fit --method=als or bpr "
                "to a table that has them, or give their events with --by_user"
            )

    def sessions(self, ids: pd.Series) -> Sessions:
        """Each is in the market of the latest hotel. Nothing is known of an unknown user."""
        users, model = self.ids.encode(ids), self._model
        had, latest = self._had[users], self._latest[users]
        profiles = model.embedding.term_vectors[users] * (users != UNKNOWN)[:, None]
        return Sessions(profiles, model.inventory.market_of[latest], SeenHotels(had, latest), had)

    def completing(self, given: Sessions, ids: pd.Series) -> Sessions:
        """The `given` events of these users, with what the fit knows of them."""
        if not self.are_kept:
            return given
        known = self.sessions(ids)
        # Events that repeat the whole history say at least as much as the fit does.
        lacks_some = np.diff(csr_array(known.had > given.had).indptr) > 0
        of_both = given.profiles.any(axis=1, keepdims=True)
        profiles = np.where(of_both, (given.profiles + known.profiles) / 2, known.profiles)
        return given._replace(
            profiles=np.where(lacks_some[:, None], profiles, given.profiles),
            markets=np.where(given.markets == EVERYWHERE, known.markets, given.markets),
            had=csr_array(given.had + known.had),
        )
