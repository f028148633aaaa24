"""Families of matrices on which estimators are known to go wrong. LAPACK gives their determinants."""

import numpy as np
import scipy.sparse as sp


def log_det(matrix):
    return float(np.linalg.slogdet(matrix.toarray() if sp.issparse(matrix) else matrix)[1])


def with_spectrum(eigenvalues, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(eigenvalues),) * 2))[0]
    matrix = (basis * eigenvalues) @ basis.T
    return (matrix + matrix.T) / 2


def matern(n, noise):
    points = np.linspace(0, 1, n)
    t = np.sqrt(3) * np.abs(points[:, None] - points) / 0.2
    return (1 + t) * np.exp(-t) + noise * np.eye(n)


def near_identity(n, norm, seed=0, dtype=float):
    """I + J, where J is Gaussian with this spectral norm."""
    rng = np.random.default_rng(seed)
    j = rng.standard_normal((n, n)) + (1j * rng.standard_normal((n, n)) if dtype is complex else 0)
    return np.eye(n) + j * (norm / np.linalg.norm(j, 2))


def grid(side, shift):
    path = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(path, path) + shift * sp.eye_array(side**2))


def cube(side, shift, skew=0.0):
    """A 7-point stencil, and its log-determinant in closed form."""
    path = sp.diags_array([-1.0 - skew, 2.0, -1.0 + skew], offsets=[-1, 0, 1], shape=(side, side))
    line = 2 - 2 * np.sqrt(1 - skew**2) * np.cos(np.arange(1, side + 1) * np.pi / (side + 1))
    eigenvalues = np.add.outer(np.add.outer(line, line), line) + shift
    matrix = sp.kronsum(sp.kronsum(path, path), path) + shift * sp.eye_array(side**3)
    return sp.csr_array(matrix), np.log(np.abs(eigenvalues)).sum()


def network(n, shift, seed=0):
    """A shifted Laplacian with hubs and weights over three decades."""
    rng = np.random.default_rng(seed)
    ends = np.repeat(np.arange(1, n), 2)
    edges = sp.coo_array(
        (10 ** rng.uniform(-2, 1, len(ends)), (ends, (ends * rng.random(len(ends)) ** 2).astype(int))), (n, n)
    )
    edges = edges + edges.T
    return sp.csr_array(sp.diags_array(edges.sum(axis=1) + shift) - edges)


def shuffled(matrix, seed=0):
    order = np.random.default_rng(seed).permutation(matrix.shape[0])
    return matrix[order][:, order]


def families(n):
    rng = np.random.default_rng(1)
    bulk = rng.uniform(1, 2, n - 2)
    upper = np.triu(rng.standard_normal((n, n)), 1) / np.sqrt(n) + np.diag(rng.uniform(0.5, 1.5, n))
    rotation = np.linalg.qr(rng.standard_normal((n, n)))[0]
    return {
        "well conditioned": with_spectrum(np.linspace(1, 4, n)),
        "ill conditioned": with_spectrum(np.geomspace(1e-5, 1, n)),
        "tiny outliers": with_spectrum([1e-7, 1e-3, *bulk]),
        "huge outliers": with_spectrum([1e4, 1e2, *bulk]),
        "clustered": with_spectrum(np.resize([0.01, 1, 30], n) * rng.uniform(1, 1.001, n)),
        "diagonal": np.diag(np.geomspace(1e-2, 1e2, n)),
        "indefinite": with_spectrum(np.linspace(0.2, 3, n) * np.resize([1, -1, 1], n)),
        "non-normal": rotation @ upper @ rotation.T,
        "low-noise kernel": matern(n, 1e-6),
        "complex": near_identity(n, 1.5, dtype=complex),
    }


def as_contraction(matrix, radius=0.9):
    """I + J for the series, where J is the matrix scaled to this spectral radius."""
    dense = matrix.toarray() if sp.issparse(matrix) else matrix
    identity = sp.eye_array(len(dense)) if sp.issparse(matrix) else np.eye(len(dense))
    return identity - matrix * (radius / np.abs(np.linalg.eigvals(dense)).max())


def predicted_variance(matrix, law):
    """Of zᵀBz for one probe z."""
    n, symmetric = len(matrix), (matrix + matrix.T) / 2
    squares = (symmetric**2).sum()
    return {
        "gaussian": 2 * squares,
        "rademacher": 2 * (squares - (symmetric.diagonal() ** 2).sum()),
        "sphere": 2 * n / (n + 2) * (squares - symmetric.trace() ** 2 / n),
    }[law]
