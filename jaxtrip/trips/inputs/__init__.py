"""From stays to what the model reads: integer codes, folds, packed batches and prefixes."""
