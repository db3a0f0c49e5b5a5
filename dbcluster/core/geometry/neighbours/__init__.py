"""Searches among near rows, for every distance and in linear memory."""
