"""What a model needs beyond a fit: scoring, matching segments, and drift."""
