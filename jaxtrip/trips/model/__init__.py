"""The Flax modules and their loss. Start with `network`, which is the paper's model."""
