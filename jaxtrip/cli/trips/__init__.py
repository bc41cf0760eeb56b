"""The commands of trips."""
