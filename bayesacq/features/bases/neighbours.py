"""The smoothest functions on a sparse graph of nearest neighbours, and their values off it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from bayesacq.parallel import blocks

NEIGHBOURS = 10
# An edge weighs the geometric mean of its two directions, plus this share of their arithmetic mean.
# So one that only one end asks for has 1/22 of a mutual one's weight: such edges cross clusters.
ONE_SIDED = 0.1
EIGENVECTORS = 28
MAX_NODES = 4000  # further rows are reached by the extension, so the cost is linear in rows
MAX_DENSE = 300  # nodes, up to which a dense solver is the quicker
BLOCK = 2_000_000  # distances


@dataclass(frozen=True, eq=False)
class NeighbourGraph:
    """The lowest eigenpairs of the normalised Laplacian I − D⁻¹W, less the constant one."""

    nodes: np.ndarray  # (node, feature), all distinct
    eigenvalues: np.ndarray  # (eigenvector,), ascending
    eigenvectors: np.ndarray  # (node, eigenvector), centred, of about unit variance

    @classmethod
    def of(cls, points: np.ndarray) -> "NeighbourGraph":
        nodes = np.unique(points, axis=0)  # sorted, so the order of the rows changes nothing
        if len(nodes) > MAX_NODES:
            nodes = nodes[np.random.default_rng(0).choice(len(nodes), MAX_NODES, replace=False)]
        if len(nodes) < 2:  # one term, which is always zero
            return cls(np.zeros((1, points.shape[1])), np.ones(1), np.zeros((1, 1)))
        weights = neighbour_weights(nodes, nodes)
        weights.setdiag(0)
        weights.eliminate_zeros()
        weights = (weights * weights.T).sqrt() + ONE_SIDED * (weights + weights.T) / 2
        return cls(nodes, *lowest_eigenpairs(weights, EIGENVECTORS))

    def extend(self, points: np.ndarray) -> np.ndarray:
        """The eigenvectors at any points, as weighted means over the nearest nodes.

        This is Nyström's extension without its factor 1 / (1 − λ), which the weights absorb.
        Nodes take the same path as new points, so that the two are treated alike.
        """
        weights = neighbour_weights(points, self.nodes)
        return weights @ self.eigenvectors / weights.sum(1)[:, None]


def neighbour_weights(points: np.ndarray, nodes: np.ndarray) -> sparse.csr_array:
    """Sparse weights (point, node) on each point's nearest nodes.

    They fall from 1 at the second nearest (a node's nearest is itself) to 1/e at the last, so they
    adapt to the density, and still tell neighbours apart in many dimensions.
    """
    count = min(NEIGHBOURS + 1, len(nodes))
    nearest, squares = np.empty((len(points), count), int), np.empty((len(points), count))
    norms = (nodes**2).sum(1)
    for block in blocks(len(points), BLOCK // len(nodes)):
        distances = (-2 * points[block]) @ nodes.T
        distances += norms  # less the point's own norm, which cancels below
        rows = np.arange(len(distances))
        for rank in range(count):  # for so few, quicker than a partition
            nearest[block, rank] = at = distances.argmin(1)
            squares[block, rank], distances[rows, at] = distances[rows, at], np.inf
    excess = (squares - squares[:, [min(1, count - 1)]]).clip(0)
    weights = np.exp(-excess / (excess[:, -1:] + 1e-6))
    starts = count * np.arange(len(points) + 1)
    return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(points), len(nodes)))


def lowest_eigenpairs(weights: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest eigenvalues of I − D⁻¹W, and their centred eigenvectors (node, count).

    Each connected part is solved alone, since Lanczos can miss repeated eigenvalues.
    """
    degrees = weights.sum(1)
    normalised = sparse.csr_array(weights / np.sqrt(degrees) / np.sqrt(degrees)[:, None])
    parts, part_of = connected_components(weights, directed=False)
    values, vectors = [], []
    for part in np.argsort(-np.bincount(part_of), kind="stable")[:count]:
        nodes = np.flatnonzero(part_of == part)
        own_values, own = _leading(normalised[np.ix_(nodes, nodes)], count + 1)
        values.append(np.append(0, 1 - own_values[1:]))
        vectors.append(np.zeros((len(degrees), own.shape[1])))
        vectors[-1][nodes] = own
    first = int(parts == 1)  # with several parts, their indicators are the smoothest functions
    keep = np.argsort(np.concatenate(values), kind="stable")[first : first + count]
    shares = degrees / degrees.sum()
    functions = np.hstack(vectors)[:, keep] / np.sqrt(shares)[:, None]
    functions *= np.sign(functions[np.abs(functions).argmax(0), np.arange(len(keep))])
    return np.concatenate(values)[keep].clip(0), functions - shares @ functions


def _leading(matrix: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenpairs, in descending order."""
    size = matrix.shape[0]
    if size <= MAX_DENSE:
        values, vectors = eigh(matrix.toarray(), subset_by_index=(max(size - count, 0), size - 1))
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=1e-8)
    return values[::-1], vectors[:, ::-1]
