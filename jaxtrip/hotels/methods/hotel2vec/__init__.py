"""Expedia's Hotel2Vec: click, amenity and geographic vectors, fused into an enriched one."""
