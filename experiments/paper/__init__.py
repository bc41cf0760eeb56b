"""The paper's tables and claims, and its challenge."""
