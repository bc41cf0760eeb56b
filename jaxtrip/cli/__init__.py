"""One module per command: flags in, a config out, results shown."""
