"""The ways to learn an `Embedding`.

A method is a config in `hotels/config.py`, a `fit` function here, and a `Recipe` in `registry.py`
that names that function and whatever else the method does differently.
"""
