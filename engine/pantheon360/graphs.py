"""Undirected graphs, given as pairs of node numbers."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pantheon360.arrays import Ints


def components(count: int, edges: Sequence[tuple[int, int]] | Ints) -> Ints:
    """The number [count] of the connected component that each node is in. `edges` are [E, 2]."""
    ends = np.reshape(edges, (-1, 2)).astype(int, copy=False)
    graph = coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
