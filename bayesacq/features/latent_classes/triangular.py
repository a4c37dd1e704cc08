"""Linear algebra on very many tiny matrices, held as lists of their lower rows.

Each entry is an array over all the matrices. NumPy's own routines would loop over them in turn.
"""

import numpy as np

type Lower = list[list[np.ndarray]]


def cholesky(matrix: Lower) -> Lower:
    root: Lower = []
    for row in matrix:
        left = solve_lower(root, row[:-1])
        root.append([*left, np.sqrt(np.maximum(_minus_dot(row[-1], left, left), 1e-6))])
    return root


def solve_lower(root: Lower, vector: list[np.ndarray]) -> list[np.ndarray]:
    """L⁻¹v."""
    solution: list[np.ndarray] = []
    for row, value in zip(root, vector):
        solution.append(_minus_dot(value, row, solution) / row[-1])
    return solution


def solve_upper(root: Lower, vector: list[np.ndarray]) -> list[np.ndarray]:
    """L⁻ᵀv."""
    solution: list[np.ndarray] = []
    for at in reversed(range(len(root))):
        below = [row[at] for row in root[at + 1 :]]
        solution.insert(0, _minus_dot(vector[at], below, solution) / root[at][at])
    return solution


def _minus_dot(value: np.ndarray, left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
    for a, b in zip(left, right):
        value = value - a * b
    return value
