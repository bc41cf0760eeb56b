"""Scores a model beside the baselines, on sessions that it has not seen."""
