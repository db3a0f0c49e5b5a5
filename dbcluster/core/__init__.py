"""Clustering on arrays. Nothing here knows a database."""
