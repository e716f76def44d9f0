"""Mixtures of two 1-D Gaussians, many at once, fitted as scikit-learn fits one."""

import math

import torch
from torch import Tensor

VARIANCE_FLOOR = 1e-6
TOLERANCE = 1e-3
MOST_ITERATIONS = 100


def fit_two_gaussians(samples: Tensor, present: Tensor) -> Tensor:
    """Each sample's log of weight × density under each component, [2, M, S].

    A row of `samples` [M, S] is one problem, of the entries that are `present`. The first
    component starts at the row's lowest value, and the second at its highest.
    """
    samples = samples.double().where(present, 0)
    lowest = samples.where(present, math.inf).amin(1, keepdim=True)
    highest = samples.where(present, -math.inf).amax(1, keepdim=True)
    means = torch.stack([lowest, highest])
    fitted = _log_densities(samples, means, torch.ones_like(means), torch.full_like(means, 0.5))

    rows = torch.arange(len(samples), device=samples.device)
    previous = samples.new_full((len(samples),), -math.inf)
    for _ in range(MOST_ITERATIONS):
        if not len(rows):
            break
        values, counts, densities = samples[rows], present[rows], fitted[:, rows]
        total = torch.logaddexp(densities[0], densities[1])
        shares = (densities - total).exp() * counts
        mass = shares.sum(2, keepdim=True) + 10 * torch.finfo(shares.dtype).eps
        means = (shares * values).sum(2, keepdim=True) / mass
        variances = (shares * (values - means).square()).sum(2, keepdim=True) / mass
        fitted[:, rows] = _log_densities(
            values, means, variances + VARIANCE_FLOOR, mass / mass.sum(0)
        )
        likelihood = (total * counts).sum(1) / counts.sum(1)
        moving = (likelihood - previous).abs() >= TOLERANCE
        rows, previous = rows[moving], likelihood[moving]
    return fitted


def _log_densities(samples: Tensor, means: Tensor, variances: Tensor, weights: Tensor) -> Tensor:
    peak = weights.log() - (2 * math.pi * variances).log() / 2
    return peak - (samples - means).square() / (2 * variances)
