"""What jaxtrip's additions to the paper do for accuracy."""
