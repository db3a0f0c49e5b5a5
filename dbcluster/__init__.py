"""A clustering service for PostgreSQL."""
