"""Airbnb's long-term preference: user types and listing types in one space."""
