"""Entropic optimal transport along a list of routes."""

import torch
from torch import Tensor

from edgedet.training.assigners.pairs import highest_in_group


def sinkhorn(
    costs: Tensor,
    sources: Tensor,
    sinks: Tensor,
    supply: Tensor,
    demand: Tensor,
    epsilon: float,
    iterations: int,
) -> Tensor:
    """The mass on each route, given its cost and the indices of its source and sink.

    Each iteration meets the demand and then the supply. The first does so in logarithms, where no
    cost is too large. It leaves every source and sink a route with real mass, so the rest can
    rescale the plan itself, which gives the same result without exponentials.
    """
    sides = [(sinks, demand.double()), (sources, supply.double())]
    log_plan = -costs.double() / epsilon
    for ends, wanted in sides:
        log_plan -= highest_in_group(log_plan, ends, len(wanted))
        log_plan += _corrections(log_plan.exp(), ends, wanted).log()
    plan = log_plan.exp()
    for ends, wanted in sides * (iterations - 1):
        plan *= _corrections(plan, ends, wanted)
    return plan


def _corrections(plan: Tensor, ends: Tensor, wanted: Tensor) -> Tensor:
    totals = torch.zeros_like(wanted).scatter_add_(0, ends, plan)
    return (wanted / totals).index_select(0, ends)
