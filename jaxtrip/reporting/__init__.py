"""One HTML file that shows what a run has learned. It needs the report extra."""
