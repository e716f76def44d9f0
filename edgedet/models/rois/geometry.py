"""What the second stage's arithmetic on coordinates shares."""

import torch
from torch import Tensor, nn


class Geometry(nn.Module):
    """A module that handles coordinates. Its nodes are labelled `decode`, and so stay in FP32."""


def take(values: Tensor, index: Tensor) -> Tensor:
    """Each image's rows at `index` [B, K], out of [B, N, ...]. It exports as one Gather."""
    batch, count = values.shape[:2]
    starts = count * torch.arange(batch, device=index.device)[:, None]
    return (
        values.flatten(0, 1).index_select(0, (index + starts).flatten()).unflatten(0, index.shape)
    )
