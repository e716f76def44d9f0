"""RoIAlign (He et al., 2017) through GridSample, for which TensorRT needs no plugin.

It equals torchvision's `roi_align` with `aligned=True` and a sampling ratio of 2.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from edgedet.boxes import area
from edgedet.models.rois.geometry import Geometry

BINS = 7
SAMPLING_RATIO = 2
# FPN's level rule: an RoI of ImageNet's size belongs on P4.
CANONICAL_SIDE, CANONICAL_STRIDE = 224, 16
# Far enough off any map, in GridSample's units, to read only its padding of zeros.
_NOWHERE = -3.0


class _Align(Geometry):
    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides

    def crop(self, atlas: Tensor, rois: Tensor, frame: Tensor) -> Tensor:
        zoom, extent, corner = frame.split(2, -1)
        start, end = (each * zoom for each in rois[:, None, :, None].split(2, -1))
        places = (start - 0.5) + (end - start) * _fractions(rois.device)  # [B, 4, R, 49, 2]
        # RoIAlign repeats the border for one cell, and reads zeros beyond.
        is_near = (places >= -1) & (places <= extent)
        places = places.clamp(min=0).minimum(extent - 1) + corner
        read = _weigh_rows if self.training else _sample_grid
        return read(atlas.float(), places, is_near).reshape(-1, atlas.shape[1], BINS, BINS)


class AlignOnEachLevel(_Align):
    """From maps and RoIs [B, R, 4] to a crop [B × R, C, 7, 7] of every map."""

    def forward(self, maps: list[Tensor], rois: Tensor) -> list[Tensor]:
        return [
            self.crop(features, rois, torch.tensor(_frame(features, stride), device=rois.device))
            for features, stride in zip(maps, self.strides, strict=True)
        ]


class AlignOnOwnLevel(_Align):
    """To one crop, from the level that suits each RoI's size. `scale` multiplies those sizes.

    Routing RoIs to levels would give shapes that depend on the image. So the levels are stacked
    into one tall map, which is sampled once.
    """

    def __init__(self, strides: Sequence[int], scale: float) -> None:
        super().__init__(strides)
        self.least_areas = [
            (scale * CANONICAL_SIDE * stride / CANONICAL_STRIDE) ** 2 for stride in strides
        ]

    def forward(self, maps: list[Tensor], rois: Tensor) -> Tensor:
        least = torch.tensor([0, *self.least_areas[1:]], device=rois.device)
        level = (area(rois).view(-1, 1) >= least).float().sum(-1).long() - 1
        tops = accumulate((each.shape[2] for each in maps), initial=0)
        frames = [_frame(*each) for each in zip(maps, self.strides, tops, strict=False)]
        frame = torch.tensor(frames, device=rois.device).index_select(0, level)
        widest = maps[0].shape[3]
        atlas = torch.cat([functional.pad(each, (0, widest - each.shape[3])) for each in maps], 2)
        return self.crop(atlas, rois, frame.view(len(rois), 1, -1, 1, frame.shape[1]))


def _frame(features: Tensor, stride: int, top: int = 0) -> list[float]:
    """A map's cells per pixel, its size and its corner in the atlas, each as x and y."""
    height, width = features.shape[2:]
    return [1 / stride, 1 / stride, width, height, 0, top]


def _sample_grid(atlas: Tensor, places: Tensor, is_near: Tensor) -> Tensor:
    """[B, R, C, 49]: each bin's mean of bilinear samples."""
    batch, channels, height, width = atlas.shape
    grid = (places + 0.5) * places.new_tensor([2 / width, 2 / height]) - 1
    # The same values. OpenVINO's own change of layout takes longer than the sampling does.
    planes = atlas.permute(0, 2, 3, 1).flatten(1, 2).transpose(1, 2).reshape(atlas.shape)
    samples = functional.grid_sample(
        planes, grid.where(is_near, _NOWHERE).flatten(2, 3), align_corners=False
    )
    return samples.mean(2).view(batch, channels, -1, BINS * BINS).transpose(1, 2)


def _weigh_rows(atlas: Tensor, places: Tensor, is_near: Tensor) -> Tensor:
    """The same, as weighted sums of 16 cells. On a CPU, its gradient is several times faster."""
    batch, channels, height, width = atlas.shape
    low = places.floor()
    high = (low + 1).minimum(places.new_tensor([width - 1, height - 1]))
    columns, rows = torch.stack([low, high]).long().unbind(-1)  # [2, B, 4, R, 49]
    across, down = (is_near * torch.stack([1 + low - places, places - low])).unbind(-1)
    rows = rows + height * torch.arange(batch, device=rows.device).view(-1, 1, 1, 1)
    cells, weights = (
        each.permute(2, 4, 5, 0, 1, 3).flatten(3).flatten(0, 2)
        for each in (rows[:, None] * width + columns, down[:, None] * across / SAMPLING_RATIO**2)
    )
    table = atlas.permute(0, 2, 3, 1).reshape(-1, channels)
    bins = functional.embedding_bag(cells, table, mode="sum", per_sample_weights=weights)
    return bins.view(batch, -1, BINS * BINS, channels).transpose(2, 3)


def _fractions(device: torch.device) -> Tensor:
    """[4, 1, 49, 2]: how far across and down its RoI each sample of each bin lies."""
    within = [(step + 0.5) / SAMPLING_RATIO for step in range(SAMPLING_RATIO)]
    fractions = [
        [((column + x) / BINS, (row + y) / BINS) for row in range(BINS) for column in range(BINS)]
        for y in within
        for x in within
    ]
    return torch.tensor(fractions, device=device)[:, None]
