"""From files and frames to checked, ordered stays and events. Nothing here imports JAX.

io/             files to tables, cells to values, and tables back to files
schema.py       the roles that a column can have
roles/          which column takes which, trips cut at gaps, and whether city 0 is a city
ordering.py     the rules for sessions, order, ties and repeats
read_report.py  what took which role in a table, and what was left out
stays.py        trips, from a table; `one_trip.py` reads one from a request
challenge.py    the files in a folder of the Booking.com challenge
recognition/    which rows of a table a run was trained on
events.py       hotel events. `event_logs.py` reads them, with `actions.py`
catalog.py      what is known of hotels; `places.py` reads the same of the places of trips
rules/          business rules: which items a list may hold
names.py        items' names, to show in place of ids
inspection.py   how a table was read, for `jaxtrip inspect`
synthetic/      generated data
"""
