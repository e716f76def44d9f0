"""The steps that assigners share.

Few of all (box, prior) pairs can matter. So a cheap test lists those, and the costly arithmetic
runs on the list: a crowded image then costs little more than a sparse one.
"""

import math

import torch
from torch import Tensor

from edgedet.boxes import centres, iou
from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import BACKGROUND, Pairs, Targets


def touching(targets: Targets, others: Tensor) -> Tensor:
    """[B, G, N]: whether a box shares any area with each of `others`, [N, 4] or [B, N, 4]."""
    left, top, right, bottom = others.movedim(-1, 0).contiguous().unsqueeze(-2)
    ours = targets.boxes.where(targets.real[..., None], math.nan)[..., None]
    mask = ours[:, :, 0] < right
    mask &= ours[:, :, 1] < bottom
    mask &= ours[:, :, 2] > left
    mask &= ours[:, :, 3] > top
    return mask


def inside(targets: Targets, priors: Priors, margin: float = 0.0) -> Tensor:
    """[B, G, N]: whether a point lies further than `margin` inside a box."""
    return touching(targets, torch.cat([priors.points + margin, priors.points - margin], -1))


def near(targets: Targets, priors: Priors, radius: float) -> Tensor:
    """[B, G, N]: whether a point is within `radius` strides of a box's centre, on both axes."""
    reach = radius * priors.strides[:, None]
    middles = targets._replace(boxes=centres(targets.boxes).repeat(1, 1, 2))
    return touching(middles, torch.cat([priors.points - reach, priors.points + reach], -1))


def distances_to_sides(points: Tensor, boxes: Tensor) -> Tensor:
    """To the left, top, right and bottom. One is negative if the point is outside."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], -1)


def predicted_iou(pairs: Pairs, predictions: Predictions, targets: Targets) -> Tensor:
    return iou(pairs.of_boxes(targets.boxes), pairs.of_priors(predictions.boxes))


def at_label(values: Tensor, pairs: Pairs, targets: Targets) -> Tensor:
    """Each pair's entry in [B, N, C], at its box's class."""
    return values[pairs.image, pairs.prior, pairs.of_boxes(targets.labels)]


def box_numbers(pairs: Pairs, targets: Targets) -> Tensor:
    """Each pair's box, counted through the whole batch."""
    return pairs.image * targets.labels.shape[1] + pairs.box


def by_row(values: Tensor, groups: Tensor, fill: float) -> tuple[Tensor, Tensor]:
    """`values` as a padded table with a row for each run in `groups`, and where each run starts."""
    _, rows, lengths = groups.unique_consecutive(return_inverse=True, return_counts=True)
    starts = lengths.cumsum(0) - lengths
    table = values.new_full((len(lengths), int(lengths.max()) if len(lengths) else 1), fill)
    table[rows, torch.arange(len(values), device=values.device) - starts[rows]] = values
    return table, starts


def best_of_each(merits: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest merits in each run in `groups`, best first, and their indices, as [runs, count].

    A shorter run is padded with -inf, and there are fewer columns if all runs are shorter.
    """
    table, starts = by_row(merits, groups, -math.inf)
    best, columns = table.topk(min(count, table.shape[1]))
    return best, starts[:, None] + columns


def highest_in_group(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each value, the highest of those that share its number, below `count`, in `groups`."""
    highest = values.new_zeros(count).scatter_reduce_(0, groups, values, "amax", include_self=False)
    return highest[groups]


def winners(pairs: Pairs, merits: Tensor, predictions: Predictions) -> Tensor:
    """Matches [B, N]: each prior goes to its pair of highest merit, or of equals the first box."""
    batch, priors = predictions.boxes.shape[:2]
    places = pairs.image * priors + pairs.prior
    won = merits == highest_in_group(merits, places, batch * priors)
    matches = places.new_full((batch * priors,), BACKGROUND)
    matches.scatter_reduce_(0, places[won], pairs.box[won], "amin", include_self=False)
    return matches.view(batch, priors)


def per_prior(values: Tensor, pairs: Pairs, matches: Tensor) -> Tensor:
    """[B, N]: the values of pairs with distinct priors, and 0 elsewhere."""
    return values.new_zeros(matches.shape).index_put_((pairs.image, pairs.prior), values)
