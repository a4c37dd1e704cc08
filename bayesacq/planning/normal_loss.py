"""The unit normal loss integral, which prices the doubt about a normal estimate."""

import numpy as np
from scipy.special import ndtr


def normal_loss(z: np.ndarray) -> np.ndarray:
    """E max(Z − z, 0) = φ(z) − z Φ(−z), for a standard normal Z."""
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)
