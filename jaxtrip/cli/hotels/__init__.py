"""The commands under `jaxtrip hotels`."""
