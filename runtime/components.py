"""Connected components of a graph, by vectorized union-find. Used for both masks and meshes."""

import numpy as np


def label_graph_components(node_count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label each of `node_count` nodes with the lowest index in its component. Edge i joins `first[i]`, `second[i]`."""
    labels = np.arange(node_count)
    while len(first):
        # If several edges leave one root, any one may win: the others remain for the next iteration.
        labels[np.maximum(first, second)] = np.minimum(first, second)
        parents = labels.take(labels)
        while np.count_nonzero(labels != parents):
            labels = parents.take(parents)
            parents = labels.take(labels)
        first, second = labels.take(first), labels.take(second)
        unmerged = (first != second).nonzero()[0]
        first, second = first.take(unmerged), second.take(unmerged)
    return labels
