"""jaxtrip on a GPU: `measure` needs one, and `estimate` only XLA's compiler for one."""
