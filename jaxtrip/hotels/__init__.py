"""Where to stay? Hotel embeddings from clicks, bookings, reviews and searches.

Every method turns events into an `Embedding`, and all that follows is shared. Each part below
imports only those above it:

    config.py       each method's settings
    demo.py         the generated tables that a demo runs on
    reader.py       events and catalogues, as a method needs them and as its run first read them
    inspection.py   `inspect`, which shows that
    model/          the hotels known, their vectors, and vectors for those without clicks
    training/       resumable epochs, sparse Adagrad, and skip-gram
    methods/        a file or folder for each method, and `registry.py`, which lists them
    inference/      `HotelModel`: scores and top-k lists within a market, by any method
    ranking/        the features of a live session, the ranker over them, and the fit of the blend
    evaluation/     which hotels are scored, the baselines, and the report
    workdir.py      a fit on disk
    changes.py      adds, corrects and withdraws its hotels
    fit_run.py      from events in memory to such a fit
    training_log.py a run's events, made again from its workdir
    holding_back.py fits to the earlier events of a log, to score on the later
    answering/      the tables that users get, and the rules over them
    recommender.py  `HotelRecommender`, which answers in the user's ids
    fitting.py      `fit`, `load`, `add` and `remove`
    comparing.py    `compare`
"""

import lazy_loader

# The names in __init__.pyi are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
