"""The most that a table may hold. docs/data.md states these."""

COLUMNS = 2000
ROW_BYTES = 4_000_000
CELL_CHARACTERS = 100_000
SHEET_CELLS = 25_000_000
TRIP_STAYS = 1_000_000
