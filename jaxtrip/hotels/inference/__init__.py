"""Scores and top-k lists from a fitted model of any method."""
