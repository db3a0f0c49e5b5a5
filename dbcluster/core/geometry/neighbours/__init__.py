"""Exact searches among near rows, for every distance and in linear memory.

`nearest` and `spanning_tree` are the entry points. Each takes one of three routes: a k-d tree
for few columns, float32 matrix products for many, and brute force for the rest.
"""
