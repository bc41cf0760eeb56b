"""Array routines: the blocked softmax, sampling, top-k, metrics, sparse counts and hashes."""
