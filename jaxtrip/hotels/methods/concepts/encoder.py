"""A small pretrained sentence encoder, which runs on ONNX Runtime. It needs the phrases extra."""

import functools
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import phase
from jaxtrip.hotels.model.embedding import to_unit_length

MODEL = "Xenova/all-MiniLM-L6-v2"
"""all-MiniLM-L6-v2 of Sentence Transformers (Apache 2.0), as ONNX. It is 23 MB."""
FOLDER_VARIABLE = "JAXTRIP_ENCODER"
_FILES = "onnx/model_quantized.onnx", "tokenizer.json"


def is_installed() -> bool:
    """Whether the extra is."""
    return all(map(importlib.util.find_spec, ("huggingface_hub", "onnxruntime", "tokenizers")))


class SentenceEncoder:
    """From the Hugging Face hub and then its cache, or from a folder with the same two files."""

    def __init__(self, folder: str | None) -> None:
        import onnxruntime
        import tokenizers

        try:
            network, words = (str(Path(folder, f)) if folder else _fetch(f) for f in _FILES)
            self._tokenizer = tokenizers.Tokenizer.from_file(words)
            self._session = onnxruntime.InferenceSession(
                network, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Each of the three libraries has errors of its own.
            raise JaxtripError(
                f"cannot load the sentence encoder {folder or MODEL}: {str(error)[:200]}. "
                f"{FOLDER_VARIABLE} may name a folder that has {' and '.join(_FILES)}"
            ) from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(64)

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        """[phrase, width], of length 1. One at a time, since a batch would share its rounding."""
        means = []
        for phrase in phrases:
            ids = np.array([self._tokenizer.encode(phrase).ids])
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            means.append(self._session.run(None, inputs)[0][0].mean(axis=0))
        return to_unit_length(np.array(means))


def load_encoder() -> SentenceEncoder:
    """It is loaded once."""
    return _loaded(os.environ.get(FOLDER_VARIABLE))


_loaded = functools.cache(SentenceEncoder)


@phase("fetching the sentence encoder")
def _fetch(file: str) -> str:
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(MODEL, file)
    return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(MODEL, file)
