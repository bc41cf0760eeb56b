"""Training. `loop` runs `crossval` over the folds, which maps `step` onto the devices."""
