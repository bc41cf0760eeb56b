"""Code that trips and hotels share, and that knows nothing of travel."""
