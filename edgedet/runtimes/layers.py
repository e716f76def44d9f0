"""Which stage a compiled layer's time counts towards, whatever the runtime."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from edgedet.graph import OUTPUTS, STAGES, WEIGHTED_OPS
from edgedet.runner import Layer

# Runtimes put their own words around a node's name.
_NODE = re.compile(rf"({'|'.join(STAGES)})/([A-Za-z]+)_\d")


def with_stages(layers: Sequence[Layer], readers: Mapping[str, str] | None = None) -> list[Layer]:
    """`layers` are in the order that they run, and `readers` names a layer that each one feeds.

    A layer that the runtime added, such as a change of layout, belongs to the one that needs it:
    its reader, or where a runtime does not say, the next to run.
    """
    own = {layer.name: _own_stage(layer) for layer in layers}
    if 2 * sum(layer.ms for layer in layers if own[layer.name]) < sum(each.ms for each in layers):
        return list(layers)  # Too little is named for a split to mean anything.
    stages: dict[str | None, str] = {}
    following = STAGES[-1]
    for layer in reversed(layers):
        reader = (readers or {}).get(layer.name)
        following = stages[layer.name] = own[layer.name] or stages.get(reader, following)
    return [layer.model_copy(update={"stage": stages[layer.name]}) for layer in layers]


def _own_stage(layer: Layer) -> str | None:
    """What is fused into a convolution or matrix product is nearly free, so those decide."""
    nodes = [found.groups() for name in layer.nodes if (found := _NODE.search(name))]
    nodes += [(STAGES[-1], name) for name in layer.nodes if name in OUTPUTS]
    weighted = [node for node in nodes if node[1] in WEIGHTED_OPS]
    votes = Counter(stage for stage, _ in weighted or nodes)
    return max(votes, key=votes.__getitem__, default=None)
