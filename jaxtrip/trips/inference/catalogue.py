"""The items of a trained model under the user's ids: what rules may name, and their vectors."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.numerics.topk import top_k_padded
from jaxtrip.core.text import find_name
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.io.cells import read_id
from jaxtrip.data.io.tables import Source
from jaxtrip.data.places import NAME, REGION, read_place_facts
from jaxtrip.data.rules.allowed import Allowed, Rules
from jaxtrip.data.rules.candidates import read_candidate_list
from jaxtrip.data.rules.where import Facts
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.model.weights import Weights


class ItemCatalogue:
    """Of an ensemble. Its vectors are of the first model, since each has a space of its own."""

    def __init__(
        self, ensemble: Ensemble, weights: Weights, is_offered: np.ndarray, places: Source | None
    ) -> None:
        """The columns of `places` take the place of the run's own of the same names."""
        self._ensemble, self._weights, self.is_offered = ensemble, weights, is_offered
        self.vocabulary, self._schema = ensemble.vocabularies[ITEM], ensemble.workdir.schema
        self._given_facts = pd.DataFrame()
        if places is not None:
            self._given_facts = read_place_facts(places, self._schema, self.vocabulary)

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """`Ensemble.items`, counted once."""
        return self._ensemble.items()

    @functools.cached_property
    def names(self) -> dict[str, str]:
        """`Ensemble.names`, likewise."""
        return self._ensemble.names()

    @functools.cached_property
    def facts(self) -> Facts:
        """The id, the stays, the region under each of its names, and the columns of the places."""
        table, places, schema = self.table, self._ensemble.places, self._schema
        ids = table.index.to_series()
        columns: dict[Any, pd.Series] = {
            "id": ids,
            schema.item: ids,
            "stays": table["stays"].astype(float),
        }
        if places:
            columns |= places.frame.to_dict("series")
        if self._has_regions:
            columns |= dict.fromkeys([REGION, "country", schema.region or REGION], table[REGION])
        own = places.facts.drop(columns=[schema.region], errors="ignore") if places else table[[]]
        columns |= own.to_dict("series") | self._given_facts.to_dict("series")
        by_code = table.index.insert(UNKNOWN, "")
        return Facts({name: column.reindex(by_code) for name, column in columns.items()})

    def code_of(self, item: object, field: str) -> int:
        """Of one id that the model can give. Any other is an error that lists the nearest."""
        text = read_id(str(item), self.vocabulary) or ""
        try:
            if text not in self.vocabulary:
                text = self.vocabulary.values[
                    find_name(text, self.vocabulary.values.tolist(), "id")
                ]
        except JaxtripError as error:
            raise FieldError(field, f"is not known: {error}") from None
        (code,) = self.vocabulary.encode([text])
        if not self.is_offered[code]:
            raise FieldError(field, f"{text!r:.60} is only in trips that the model held out")
        return int(code)

    def allowed(self, rules: Rules, visited: Runs, listed: np.ndarray | Runs | None) -> Allowed:
        """`Rules.allowed`. Without a condition, the facts are not gathered."""
        facts = self.facts if rules.where else Facts({})
        return rules.allowed(facts, self.is_offered, visited, listed)

    def plain_candidates(self, rules: Rules) -> tuple[np.ndarray | None, list[str]]:
        """The codes of one list of candidates, if there is one, and the ids that are unknown."""
        if rules.candidates is None:
            return None, []
        ids = read_candidate_list(rules.candidates, self._schema.item, self.vocabulary)
        unknown = [id for id in dict.fromkeys(ids) if id not in self.vocabulary]
        return self.vocabulary.encode([*ids]), unknown

    def embeddings(self) -> pd.DataFrame:
        """Of the items that the model was trained on."""
        return self.of_trained(np.asarray(self._weights.params[ITEM]))

    def of_trained(self, by_code: np.ndarray) -> pd.DataFrame:
        """The rows of the items that the model was trained on, by id."""
        codes = np.flatnonzero(self._is_trained)
        ids = self.vocabulary.values[codes - 1].rename(self._schema.headers[1])
        return pd.DataFrame(by_code[codes], ids)

    def similar(self, item: object, k: int, rules: Rules) -> pd.DataFrame:
        """`Recommender.similar`"""
        code = self.code_of(item, "item")
        if not self._is_trained[code]:
            raise FieldError("item", f"{item!r:.60} has no vector, since no training trip has it")
        itself = Runs.of_rows(np.array([[code]]))
        listed, unknown = self.plain_candidates(rules)
        allowed = self.allowed(rules, itself, listed).without(itself)
        cosines = self._unit_vectors @ self._unit_vectors[code]
        cosines[~(allowed.dense(len(cosines))[0] & self._is_trained)] = -np.inf
        (values,), (items,) = top_k_padded(cosines[None], k)
        found = self.table.iloc[items[values > -np.inf] - 1]
        columns = {"rank": np.arange(len(found)) + 1, self._schema.headers[1]: found.index}
        table = pd.DataFrame(columns | {"score": values[: len(found)]})
        for name in found.columns.intersection([NAME, REGION] if self._has_regions else [NAME]):
            if name not in table:
                table[name] = found[name].to_numpy()
        table.attrs["unknown"] = {"candidates": unknown} if unknown else {}
        return table

    @functools.cached_property
    def _has_regions(self) -> bool:
        return bool(self.table[REGION].notna().any())

    @functools.cached_property
    def _is_trained(self) -> np.ndarray:
        return np.asarray(self._weights.counts[ITEM]) > 0

    @functools.cached_property
    def _unit_vectors(self) -> np.ndarray:
        vectors = np.asarray(self._weights.params[ITEM])
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
