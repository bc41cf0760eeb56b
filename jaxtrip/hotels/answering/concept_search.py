"""The tables that a model of concepts gives: a search's hotels, and a hotel's concepts."""

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.hotels.answering.lists import best_of, hotel_list
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.methods.concepts.evidence import Evidence, Fits
from jaxtrip.hotels.methods.concepts.phrases import PhraseReader, Wishes

_CONVINCING = 2
"""By so much, praise must outnumber complaints somewhere for a search to have a good answer."""


class ConceptSearch:
    """Of one model."""

    def __init__(self, model: HotelModel) -> None:
        self._model, self._concepts = model, model.embedding.terms
        self._read = PhraseReader(self._concepts.values.tolist(), model.embedding.state.rules)
        self._evidence = Evidence(model.embedding)

    def warm_up(self) -> None:
        """Loads any encoder now. A server that cannot goes on without, and never tries again."""
        try:
            self._read.may_encode = self._read.may_encode and len(self._read.phrase_vectors) > 0
        except JaxtripError as error:
            self._read.may_encode = False
            log.warning("%s. Only known phrases can be searched", error)

    def hotels(self, search: str, offered: np.ndarray, k: int) -> pd.DataFrame:
        """`HotelRecommender.search`"""
        wishes, model = self._read(str(search)), self._model
        fits = self._evidence.fits(self._concepts.encode([*wishes.concepts]))
        net_praise = (fits.praise - fits.complaints)[offered]
        if self._evidence.has_counts and not (net_praise > 0).any():
            offered = offered[:0]
        is_blamed = (fits.complaints > fits.praise)[offered].any(axis=1)
        offered = offered[~is_blamed]
        hotels, scores = best_of(offered, fits.together()[offered], k)
        found = Fits(*(part[hotels] for part in fits))
        table = hotel_list(model, hotels, scores)
        if self._evidence.has_counts:
            table["praise"], table["complaints"] = found.praise.sum(1), found.complaints.sum(1)
        notes = self._notes(wishes, net_praise, found)
        if len(hotels) < k and is_blamed.any():
            notes.append(f"{is_blamed.sum():,} with more complaints than praise are left out")
        table.attrs = {"concepts": wishes.concepts, "notes": notes}
        for note in notes:
            log.info("%s", note)
        return table

    def concepts(self, hotel: int, k: int) -> pd.DataFrame:
        """`HotelRecommender.concepts`"""
        fits = self._evidence.fits(np.arange(1, len(self._concepts)))
        scores, praise, complaints = (part[hotel] for part in fits)
        table = pd.DataFrame({"concept": self._concepts.values, "score": scores})
        if self._evidence.has_counts:
            table["praise"], table["complaints"] = praise, complaints
        table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)[:k]
        return table.assign(rank=table.index + 1)[["rank", *table.columns]]

    def _notes(self, wishes: Wishes, net_praise: np.ndarray, found: Fits) -> list[str]:
        notes = [f"{words!r} is taken for {concept}" for words, concept in wishes.guessed.items()]
        notes += [f"{words!r} is not understood, and is ignored" for words in wishes.ignored]
        if not self._evidence.has_counts:
            return [
                *notes,
                "this model kept no counts: fit it again to rank by the reviews' praise",
            ]
        for concept, most in zip(wishes.concepts, net_praise.max(axis=0, initial=0), strict=True):
            if most < _CONVINCING:
                amount = "more than once" if most > 0 else "at all"
                notes.append(
                    f"there is no good answer: no hotel here is praised for {concept} {amount}"
                )
        praised = np.count_nonzero((found.praise > found.complaints).all(axis=1))
        if praised < len(found.scores):
            those = f"only up to rank {praised}" if praised else "none of these"
            notes.append(f"praised for {' and '.join(wishes.concepts)}: {those}")
        return notes
