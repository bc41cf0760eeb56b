"""Re-ranks given candidates by what a session has clicked and skipped."""
