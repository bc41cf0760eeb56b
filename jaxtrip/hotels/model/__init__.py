"""What a fitted model consists of: the hotels that it knows, and their vectors."""
