"""Limits that several methods share."""

MAX_RANK = 1024
MAX_SAMPLES = 10**7
MAX_VALUE = 1e15  # so that sums of squares fit in single precision
LEAST_SCALE = 1e-30  # of the largest rating, so that a projection's scores do not round to zero there
MAX_TREE_ITEMS = 10**7  # of a model that is fitted on a tree: it keeps an id and factors for each
