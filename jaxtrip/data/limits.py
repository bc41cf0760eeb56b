"""The most that a table may hold. docs/data.md states these."""

COLUMNS = 2000
LINE_CHARACTERS = 4_000_000
CELL_CHARACTERS = 100_000
TRIP_STAYS = 1_000_000
