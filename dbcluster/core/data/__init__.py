"""The plain types and small helpers that every layer of the core uses."""
