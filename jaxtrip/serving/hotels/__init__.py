"""The routes of hotels."""
