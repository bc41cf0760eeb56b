"""Recognises the rows that a run was trained on in a later export, so that none is scored."""
