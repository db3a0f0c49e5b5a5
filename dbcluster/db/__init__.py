"""Talks to PostgreSQL. Nothing here knows how to cluster."""
