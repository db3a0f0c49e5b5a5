"""Inputs that the agglomerative and divisive tests share."""

import numpy as np

from dbcluster.core.geometry.space import Space


def line(*values):
    return Space(np.array(values, float)[:, None].copy())


def as_lists(tree):
    return [field.tolist() for field in (tree.left, tree.right, tree.heights, tree.sizes)]
