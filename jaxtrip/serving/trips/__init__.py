"""The routes of trips, and what they tell the planner of the model."""
