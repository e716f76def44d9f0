"""Training on only some of an image's priors or RoIs."""

import math

import torch
from torch import Tensor

from edgedet.training.assigners import BACKGROUND, IGNORED


def highest(merits: Tensor, among: Tensor, quota: Tensor) -> Tensor:
    """[B, N]: each image's best `quota` [B, 1] of those set in `among`."""
    most = min(int(quota.max()), merits.shape[1])
    best = merits.where(among, -math.inf).topk(most).indices
    in_quota = torch.arange(most, device=quota.device) < quota
    return torch.zeros_like(among).scatter_(1, best, in_quota) & among


def subsample(matches: Tensor, count: int, positive_share: float) -> Tensor:
    """Ignore all but a random `count` of each image's matches, with at most a share positive."""
    # From the CPU's generator, which is the one that a run seeds.
    luck = torch.rand(matches.shape).to(matches.device)
    quota = matches.new_full((len(matches), 1), max(1, int(count * positive_share)))
    positives = highest(luck, matches >= 0, quota)
    negatives = highest(luck, matches == BACKGROUND, count - positives.sum(1, keepdim=True))
    return matches.where(positives | negatives, IGNORED)
