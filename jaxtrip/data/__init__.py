"""From files and frames to checked, ordered stays."""
