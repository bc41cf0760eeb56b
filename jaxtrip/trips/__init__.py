"""Where next? The many-to-many recurrent model, its training and its evaluation.

The paper's model is `model/network.py`. Each part below imports only those above it:

    config.py       every setting
    inputs/         stays to integer codes, folds, and packed batches
    model/          the Flax modules and their loss
    reranking/      counts, and the small network that reweighs the model's probabilities by them
    workdir.py      a run on disk
    inference/      top-k lists, plans and explanations, from one model or an ensemble
    submission.py   the challenge's file format and its score
    evaluation/     which targets are scored, the baselines, and the report
    recommender.py  `Recommender`, which answers in the user's ids
    comparison.py   two runs on the same targets
    training/       the step, the folds and `train`
"""
