"""Pieces that know nothing of travel: files, vocabularies, softmax, top-k, metrics."""
