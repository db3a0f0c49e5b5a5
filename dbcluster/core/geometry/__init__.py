"""Points, the distances between them, and searches among them."""
