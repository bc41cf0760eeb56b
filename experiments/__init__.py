"""One script per question. README.md lists them."""
