"""Turns estimates of the overlaps of unit vectors into a valid Gram matrix."""

import numpy as np


def project_to_psd(estimates: np.ndarray) -> np.ndarray:
    """Return a positive semi-definite matrix with a unit diagonal, from `estimates` of its strict upper triangle."""
    matrix = mirror_upper_triangle(estimates)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    if (eigenvalues >= 0).all():
        return matrix
    # Clipping the negative eigenvalues changes the diagonal, so each row's feature vector is normalised again.
    eigenvectors *= np.sqrt(eigenvalues.clip(0))
    eigenvectors /= np.linalg.norm(eigenvectors, axis=1, keepdims=True)
    return mirror_upper_triangle(eigenvectors @ eigenvectors.conj().T)


def mirror_upper_triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the Hermitian matrix with a unit diagonal and the strict upper triangle of `matrix`."""
    hermitian = np.triu(matrix, 1)
    hermitian += hermitian.conj().T + np.eye(len(matrix))
    return hermitian
