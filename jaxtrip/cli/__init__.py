"""The commands. Flags exist only here: the library takes frozen configs.

Each command is a module with `define_flags(values)` and `run(values)`, and its docstring is its
line in --help. Imports of JAX or pandas go inside `run`, so that --help stays fast. A module
that sets `USES_JAX = False` runs without it.
"""
