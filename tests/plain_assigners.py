"""Assigners for one image, written densely and box by box, as their papers state them.

Each takes that image's predictions, its boxes [G, 4] with G ≥ 1, and their labels.
"""

import math

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from torch.nn import functional
from torchvision import ops
from torchvision.models.detection._utils import Matcher


def margins(points, boxes):
    """[G, N, 4]"""
    return torch.cat([points - boxes[:, None, :2], boxes[:, None, 2:] - points], 2)


def is_near(priors, boxes, radius):
    middles = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    return (priors.points - middles).abs().amax(2) < radius * priors.strides


def focal_costs(logits, labels):
    """[G + 1, N], the background's last."""
    wanted = functional.one_hot(torch.cat([labels, labels.new_tensor([logits.shape[1]])]))[:, :-1]
    logits, wanted = torch.broadcast_tensors(logits, wanted[:, None].to(logits.dtype))
    return ops.sigmoid_focal_loss(logits, wanted, alpha=0.25, gamma=2).sum(2)


def max_iou(seen, boxes, labels):
    overlaps = ops.box_iou(boxes, seen.priors.boxes)
    matches = Matcher(0.5, 0.4)(overlaps)
    for index, own in enumerate(overlaps):
        matches[(own == own.max()) & (own > 0)] = index
    return matches


def fcos(seen, boxes, labels):
    priors, distances = seen.priors, margins(seen.priors.points, boxes)
    side = priors.boxes[:, 2] - priors.boxes[:, 0]
    least = (side / 2).where(priors.strides > priors.strides[0], 0)
    most = side.where(priors.strides < priors.strides[-1], math.inf)
    reach = distances.amax(2)
    fits = (
        (distances.amin(2) > 0) & is_near(priors, boxes, 1.5) & (least <= reach) & (reach <= most)
    )
    smallest, owner = ops.box_area(boxes)[:, None].where(fits, math.inf).min(0)
    return owner.where(smallest.isfinite(), -1)


def atss(seen, boxes, labels):
    priors, overlaps = seen.priors, ops.box_iou(boxes, seen.priors.boxes)
    chosen = torch.zeros_like(overlaps, dtype=torch.bool)
    for index, box in enumerate(boxes):
        distances = (priors.points - (box[:2] + box[2:]) / 2).norm(dim=1)
        levels = torch.arange(len(distances)).split(priors.per_level)
        near = torch.cat([at[distances[at].argsort()[: 9 * priors.per_cell]] for at in levels])
        own = overlaps[index, near]
        chosen[index, near] = own >= own.mean() + own.std()
    chosen &= margins(priors.points, boxes).amin(2) > 0.01
    best, owner = overlaps.where(chosen, -1).max(0)
    return owner.where(best >= 0, -1)


def two_gaussians(losses):
    samples = np.asarray(losses, float)[:, None]
    return GaussianMixture(
        2,
        weights_init=[0.5, 0.5],
        means_init=[samples.min(0), samples.max(0)],
        precisions_init=np.ones((2, 1, 1)),
        init_params="random",  # overridden by the three above, and quicker than k-means
    ).fit(samples)


def paa(seen, boxes, labels):
    overlaps = ops.box_iou(boxes, seen.priors.boxes)
    first = Matcher(0.1, 0.1)(overlaps)
    promoted = ((overlaps == overlaps.amax(1, keepdim=True)) & (overlaps > 0)).any(0)
    first[promoted] = overlaps.argmax(0)[promoted]
    losses = focal_costs(seen.logits, labels)[:-1] + 1 - ops.generalized_box_iou(boxes, seen.boxes)
    matches = torch.full_like(first, -1)
    for index, own in enumerate(losses):
        levels = [
            at[first[at] == index] for at in torch.arange(len(own)).split(seen.priors.per_level)
        ]
        pooled = torch.cat([at[own[at].argsort()[:9]] for at in levels])
        pooled = pooled[own[pooled].argsort()]
        if len(pooled) > 1:
            samples, mixture = own[pooled, None].double().numpy(), two_gaussians(own[pooled])
            if (is_low := mixture.predict(samples) == 0).any():
                density = np.where(is_low, mixture.score_samples(samples), -np.inf)
                pooled = pooled[: np.argmax(density >= density.max() - 1e-7) + 1]
        matches[pooled] = index
    return matches


def ota(seen, boxes, labels):
    region = (margins(seen.priors.points, boxes).amin(2) > 0.01) & is_near(seen.priors, boxes, 2.5)
    overlaps = ops.box_iou(boxes, seen.boxes).double()
    costs = focal_costs(seen.logits.double(), labels)
    costs[:-1] += -1.5 * overlaps.clamp(min=1.2e-7).log() + 1e6 * ~region
    counts = (overlaps * region).topk(20).values.sum(1).floor().clamp(min=1)
    supply = torch.cat([counts, costs.shape[1] - counts.sum(0, keepdim=True)])
    u, v = torch.ones_like(costs[:, :1]), torch.ones_like(costs[:1])
    for _ in range(50):
        v = v - 0.1 * ((u + v - costs) / 0.1).logsumexp(0, keepdim=True)
        u = u + 0.1 * (supply.log()[:, None] - ((u + v - costs) / 0.1).logsumexp(1, keepdim=True))
    plan = ((u + v - costs) / 0.1).exp()
    owner = (plan / plan.amax(1, keepdim=True)).argmax(0)
    return owner.where(owner < len(boxes), -1)


def simota(seen, boxes, labels):
    within, close = margins(seen.priors.points, boxes).amin(2) > 0, is_near(seen.priors, boxes, 2.5)
    is_candidate = (within | close).any(0)
    overlaps = ops.box_iou(boxes, seen.boxes).double() * is_candidate
    wanted = functional.one_hot(labels, seen.scores.shape[1])[:, None].double()
    scores, wanted = torch.broadcast_tensors(seen.scores.double(), wanted)
    costs = functional.binary_cross_entropy(scores, wanted, reduction="none").sum(2)
    costs += -3 * (overlaps + 1e-7).log() + 1e5 * ~(within & close)
    costs = costs.where(is_candidate, math.inf)
    picked = torch.zeros_like(within)
    for index, own in enumerate(costs):
        picked[index, own.argsort()[: max(1, int(overlaps[index].topk(10).values.sum()))]] = True
    owner = costs.argmin(0).where(picked.sum(0) > 1, picked.byte().argmax(0))
    return owner.where(picked.any(0), -1)


def uniform(seen, boxes, labels):
    ranked = [
        torch.cdist(*(ops.box_convert(each, "xyxy", "cxcywh") for each in (boxes, others)), p=1)
        for others in (seen.boxes, seen.priors.boxes)
    ]
    fits = ops.box_iou(boxes, seen.priors.boxes) >= 0.15
    matches = torch.where(ops.box_iou(boxes, seen.boxes).amax(0) > 0.7, -2, -1)
    for rank in range(4):
        for distances in ranked:
            for index, prior in enumerate(distances.argsort(stable=True)[:, rank]):
                matches[prior] = index if fits[index, prior] else -2
    return matches


def tal(seen, boxes, labels):
    return tal_with_quality(seen, boxes, labels)[0]


def tal_with_quality(seen, boxes, labels):
    overlaps = ops.box_iou(boxes, seen.boxes)
    alignments = seen.scores[:, labels].T * overlaps**2
    picked = torch.zeros_like(overlaps, dtype=torch.bool)
    for index, box in enumerate(boxes):
        offsets = (seen.priors.points - (box[:2] + box[2:]) / 2).abs()
        inside = (offsets < (box[2:] - box[:2]).clamp(min=8) / 2).all(1).nonzero()[:, 0]
        picked[index, inside[alignments[index, inside].argsort(descending=True)[:7]]] = True
    best, owner = overlaps.where(picked, -1).max(0)
    matches, quality = owner.where(best >= 0, -1), torch.zeros_like(best)
    for index in set(matches.tolist()) - {-1}:
        own = alignments[index, matches == index]
        quality[matches == index] = own / own.max() * overlaps[index, matches == index].max()
    return matches, quality
