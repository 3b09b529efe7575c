"""Batched matrix functions that do not synchronise with the host.

On a GPU, `eigh` and `svd` read a convergence status on the host. The Newton–Schulz iterations here are a
fixed number of matrix products. They run in float64, which neither autocast nor TF32 affects.
"""

import math

import torch
from torch import Tensor

# Lower bound of ridge / ‖covariance‖. float32 rounding can make an eigenvalue negative by a smaller fraction.
_MIN_RELATIVE_RIDGE = 1e-6


def _compute_coefficients(lower_bound: float, tolerance: float) -> tuple[tuple[float, float], ...]:
    """Return the pairs (a, b) whose steps x ← a·x + b·x³ map [lower_bound, 1] into [1 − tolerance, 1]."""
    coefficients = []
    while lower_bound < 1 - tolerance:
        gain = math.sqrt(3 / (1 + lower_bound + lower_bound**2))
        linear, cubic = 1.5 * gain, -0.5 * gain**3
        coefficients.append((linear, cubic))
        lower_bound = linear * lower_bound + cubic * lower_bound**3
    return tuple(coefficients)


def compute_matrix_root(
    covariances: Tensor, ridges: Tensor, *, inverse: bool, tolerance: float = 1e-6
) -> Tensor:
    """Return the symmetric square root of `covariances + ridges·I`, or its inverse.

    Args:
        covariances: float32 (batch, channels, channels), positive semi-definite up to rounding.
        ridges: Positive float32 (batch, 1, 1).
        inverse: Whether to return the inverse square root.
        tolerance: The relative error at which the iteration stops. A CPU uses an eigendecomposition instead.

    Returns:
        float32 (batch, channels, channels).
    """
    if _can_use_eigendecomposition(covariances):
        return _solve_by_eigendecomposition(covariances, ridges, inverse)
    return _solve_by_iteration(covariances, ridges, inverse, tolerance)


def _can_use_eigendecomposition(covariances: Tensor) -> bool:
    return covariances.device.type == "cpu"


def _solve_by_iteration(covariances: Tensor, ridges: Tensor, inverse: bool, tolerance: float) -> Tensor:
    """Run the coupled Newton–Schulz iteration, with `ridges` raised to _MIN_RELATIVE_RIDGE × the norm."""
    identity = torch.eye(covariances.shape[-1], dtype=torch.float64, device=covariances.device)
    norms = torch.linalg.vector_norm(covariances, dim=(1, 2), keepdim=True).double()
    ridges = torch.maximum(_MIN_RELATIVE_RIDGE * norms, ridges)
    scales = norms + ridges  # an upper bound of the eigenvalues
    root = torch.addcmul(covariances, ridges, identity).div_(scales)

    coefficients = _compute_coefficients(math.sqrt(_MIN_RELATIVE_RIDGE / 2), tolerance)
    # inverse_root starts as the identity, so the first step needs one product instead of three.
    linear, cubic = coefficients[0]
    step = inverse_root = torch.add(linear * identity, root, alpha=cubic)
    for linear, cubic in coefficients[1:]:
        root = root @ step
        step = torch.baddbmm(identity, inverse_root, root, beta=linear, alpha=cubic)
        inverse_root = step @ inverse_root
    result, exponent = (inverse_root, -0.5) if inverse else (root @ step, 0.5)
    return result.float().mul_(scales.pow(exponent).float())


def _solve_by_eigendecomposition(covariances: Tensor, ridges: Tensor, inverse: bool) -> Tensor:
    # Constant channels repeat an eigenvalue many times, and float32 solvers can then fail to converge.
    values, vectors = (part.float() for part in torch.linalg.eigh(covariances.double()))
    scales = (values.clamp(min=0).unsqueeze(1) + ridges) ** (-0.5 if inverse else 0.5)
    root: Tensor = (vectors * scales) @ vectors.mT
    return root


def clamp_singular_values(matrices: Tensor, minimum: float, maximum: float) -> Tensor:
    """Return U·clamp(Σ, minimum, maximum)·Vᵀ for float32 `matrices` = U·Σ·Vᵀ of shape (batch, n, n).

    Singular values below 1e-6 × the matrix norm can stay below `minimum`.
    """
    matrices = matrices.double()
    orthogonal = _compute_polar_factor(matrices)
    # clamp(σ) = (minimum + maximum + |σ − minimum| − |σ − maximum|) / 2, and |S| = polar(S)ᵀ·S.
    shifted = torch.cat([torch.sub(matrices, orthogonal, alpha=bound) for bound in (minimum, maximum)])
    to_minimum, to_maximum = (_compute_polar_factor(shifted).mT @ shifted).chunk(2)
    clamped = (minimum + maximum) * orthogonal + orthogonal @ (to_minimum - to_maximum)
    return (clamped / 2).float()


def _compute_polar_factor(matrices: Tensor) -> Tensor:
    """Return U·Vᵀ for float64 `matrices` = U·Σ·Vᵀ of shape (batch, n, n). A zero matrix stays zero."""
    norms: Tensor = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    factor = matrices / norms.clamp(min=1e-30)
    for linear, cubic in _compute_coefficients(1e-6, tolerance=1e-6):
        factor = torch.baddbmm(factor, factor, factor.mT @ factor, beta=linear, alpha=cubic)
    return factor
