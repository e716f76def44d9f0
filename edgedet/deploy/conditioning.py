"""Two free remedies for INT8's errors, both after Nagel et al. (2019). Neither adds a node."""

from collections.abc import Sequence

import numpy as np
import onnx

from edgedet.deploy.channels import Convolution, Values

# A channel that calibration barely woke may be larger later, so it is not stretched further.
LARGEST_STRETCH = 16
# Operators that commute with a positive factor per channel, and how many data inputs each has.
_PASSES_FACTORS = {"Relu": 1, "Resize": 1, "MaxPool": 1, "Add": 2}
_TINY = 1e-30


def equalise(graph: onnx.GraphProto, convolutions: Sequence[Convolution]) -> None:
    """Even out the ranges of channels, without changing what the graph computes.

    An activation has one scale for all its channels, so a narrow one keeps few of the 256 levels.
    But a channel can be divided by any positive factor in the convolutions that write it, and
    multiplied by it in those that read it.
    """
    # Last first: a convolution's rows are settled before its columns are weighed.
    for writers, readers in reversed(_streams(graph, convolutions)):
        factors = _relative(np.stack([each.input_peaks for each in readers]).max(axis=0))
        if dense := [np.abs(each.weights) for each in readers if each.groups == 1]:
            # Share the spread evenly with the weights, as SmoothQuant does (Xiao et al., 2023).
            shares = [(each / _row_peaks(each)).max(axis=(0, 2, 3)) for each in dense]
            factors = np.sqrt(factors / _relative(np.max(shares, axis=0)))
        for each in writers:
            each.weights /= factors[:, None, None, None]
            each.bias /= factors
        for each in readers:
            each.weights *= _by_weight(factors, each)
            each.input_peaks = each.input_peaks / factors
            each.input_means = each.input_means / factors


def round_weights(convolution: Convolution, largest_level: int) -> None:
    """Put the weights on the INT8 grid, and take the mean error of that out of the bias."""
    step = _row_peaks(convolution.weights) / largest_level
    rounded = np.round(convolution.weights / step) * step
    errors = (rounded - convolution.weights) * _by_weight(convolution.input_means, convolution)
    convolution.bias -= errors.sum(axis=(1, 2, 3))
    convolution.weights[:] = rounded


def _streams(
    graph: onnx.GraphProto, convolutions: Sequence[Convolution]
) -> list[tuple[list[Convolution], list[Convolution]]]:
    """The writers and readers of each set of tensors that share their channels' scales.

    Such a set is joined by operators that a factor passes through, like a run of residual sums.
    It can be rescaled only if convolutions are all that surrounds it.
    """
    adjustable = {each.node.name for each in convolutions}
    fixed = {each.name for each in (*graph.input, *graph.output)}
    fixed.update(each.name for each in graph.initializer)
    stream_of: dict[str, set[str]] = {}
    for node in graph.node:
        if node.op_type in _PASSES_FACTORS:
            joined = [*node.input[: _PASSES_FACTORS[node.op_type]], node.output[0]]
            stream = set(joined).union(*(stream_of.get(name, ()) for name in joined))
            stream_of.update(dict.fromkeys(stream, stream))
        elif node.name not in adjustable:
            fixed.update(node.input, node.output)

    streams = []
    outputs = [each.node.output[0] for each in convolutions]
    for tensors in dict.fromkeys(frozenset(stream_of.get(name, [name])) for name in outputs):
        writers = [each for each in convolutions if each.node.output[0] in tensors]
        readers = [each for each in convolutions if each.node.input[0] in tensors]
        is_broadcast = len({len(each.weights) for each in writers}) > 1
        if readers and not is_broadcast and fixed.isdisjoint(tensors):
            streams.append((writers, readers))
    return streams


def _by_weight(per_input_channel: Values, convolution: Convolution) -> Values:
    """Each weight's input channel's value, as [out, in / groups, 1, 1]."""
    by_group = per_input_channel.reshape(convolution.groups, -1, 1, 1)
    return np.repeat(by_group, len(convolution.weights) // convolution.groups, axis=0)


def _row_peaks(weights: Values) -> Values:
    return np.asarray(np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(min=_TINY))


def _relative(ranges: Values) -> Values:
    return np.clip(ranges / ranges.max().clip(min=_TINY), 1 / LARGEST_STRETCH, 1)
