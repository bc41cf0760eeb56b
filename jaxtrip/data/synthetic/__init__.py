"""Generated bookings and hotels, for demos, tests and benchmarks of speed."""
