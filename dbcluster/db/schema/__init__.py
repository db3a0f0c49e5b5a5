"""Installs and upgrades the schema, and tells whether it matches this code."""
