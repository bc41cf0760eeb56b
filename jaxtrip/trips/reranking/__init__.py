"""Counts from the training trips, and a small network that reweighs probabilities by them.

This is the `count_prior` setting. `training/reranker_fit.py` chooses the trips that it learns from.
"""
