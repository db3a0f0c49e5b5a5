"""Writes runs and models, and reads back what later jobs need of them."""
