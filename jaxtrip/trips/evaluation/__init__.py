"""Which targets can be scored fairly, the counting baselines, and the report of both."""
