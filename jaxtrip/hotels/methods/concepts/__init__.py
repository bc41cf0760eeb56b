"""Expedia's travel concepts: hotels, and what their reviews praise, in one space."""
