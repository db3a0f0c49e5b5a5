"""Reads a job's rows into arrays, from its snapshot or from the source itself."""
