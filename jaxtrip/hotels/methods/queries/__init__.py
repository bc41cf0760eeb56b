"""Airbnb's query embeddings: places and free text in one space. Places stand in for hotels."""
