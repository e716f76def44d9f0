"""Two free remedies for INT8's errors, both after Nagel et al. (2019). Neither adds a node."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import onnx

from edgedet.deploy.channels import Convolution, Values

# A channel that calibration barely woke may be larger later, so it is not stretched further.
LARGEST_STRETCH = 16
_TINY = 1e-30


def equalise(graph: onnx.GraphProto, convolutions: Sequence[Convolution]) -> None:
    """Even out the ranges of channels, without changing what the graph computes.

    An activation has one scale for all its channels, so a narrow one keeps few of the 256 levels.
    But between two convolutions, even across a ReLU, a channel can be divided by any positive
    factor in the first and multiplied by it in the second.
    """
    # Last pair first: a convolution's rows are settled before its columns are weighed.
    for first, second in reversed(_pairs(graph, convolutions)):
        factors = _relative(second.input_peaks)
        if second.groups == 1:
            # Share the spread evenly with the weights, as SmoothQuant does (Xiao et al., 2023).
            shares = np.abs(second.weights) / _row_peaks(second.weights)
            factors = np.sqrt(factors / _relative(shares.max(axis=(0, 2, 3))))
        first.weights /= factors[:, None, None, None]
        first.bias /= factors
        second.weights *= _by_weight(factors, second)
        second.input_peaks = second.input_peaks / factors
        second.input_means = second.input_means / factors


def round_weights(convolution: Convolution, largest_level: int) -> None:
    """Put the weights on the INT8 grid, and take the mean error of that out of the bias."""
    step = _row_peaks(convolution.weights) / largest_level
    rounded = np.round(convolution.weights / step) * step
    errors = (rounded - convolution.weights) * _by_weight(convolution.input_means, convolution)
    convolution.bias -= errors.sum(axis=(1, 2, 3))
    convolution.weights[:] = rounded


def _pairs(
    graph: onnx.GraphProto, convolutions: Sequence[Convolution]
) -> list[tuple[Convolution, Convolution]]:
    """Conv, perhaps a ReLU, then Conv, where nothing else reads the tensors between them."""
    readers = Counter(name for node in graph.node for name in node.input)
    readers.update(each.name for each in graph.output)
    sources = {
        each.node.output[0]: each for each in convolutions if readers[each.node.output[0]] == 1
    }
    for node in graph.node:
        if node.op_type == "Relu" and node.input[0] in sources and readers[node.output[0]] == 1:
            sources[node.output[0]] = sources[node.input[0]]
    return [
        (sources[each.node.input[0]], each)
        for each in convolutions
        if each.node.input[0] in sources
    ]


def _by_weight(per_input_channel: Values, convolution: Convolution) -> Values:
    """Each weight's input channel's value, as [out, in / groups, 1, 1]."""
    by_group = per_input_channel.reshape(convolution.groups, -1, 1, 1)
    return np.repeat(by_group, len(convolution.weights) // convolution.groups, axis=0)


def _row_peaks(weights: Values) -> Values:
    return np.asarray(np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(min=_TINY))


def _relative(ranges: Values) -> Values:
    return np.clip(ranges / ranges.max().clip(min=_TINY), 1 / LARGEST_STRETCH, 1)
