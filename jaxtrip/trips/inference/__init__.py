"""Top-k lists from one trained model, or from the mean of several."""
