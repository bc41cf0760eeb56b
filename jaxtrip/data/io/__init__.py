"""The one reader and writer: `formats` → `tables` → `cells`, `lists` and `times`; and `writing`."""
