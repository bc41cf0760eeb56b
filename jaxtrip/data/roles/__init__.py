"""What each column of a table is read as."""
