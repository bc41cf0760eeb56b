"""Time, memory and robustness, on generated data.

`speed.py` runs as a file and imports this folder as a top-level package, so the modules that it
uses import one another relatively.
"""
