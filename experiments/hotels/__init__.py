"""The hotel methods on real data, beside baselines and other libraries."""
