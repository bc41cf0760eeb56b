"""The small network with which trips and hotels reweigh their candidates by counts."""
