"""The commands that change a fitted model's hotels, or write them out."""
