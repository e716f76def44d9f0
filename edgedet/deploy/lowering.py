"""Building at the precision asked for, under whichever check the images allow."""

from collections.abc import Collection
from contextlib import closing
from functools import lru_cache

import onnx

from edgedet import graph
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import generated_images
from edgedet.deploy.guard import Guard, Standard
from edgedet.deploy.half import Bf16, Fp16
from edgedet.deploy.inputs import Inputs
from edgedet.deploy.int8 import Int8
from edgedet.deploy.layers import Reduction, nodes_of, split_into_layers
from edgedet.deploy.sensitivity import simulate
from edgedet.deploy.site import Site
from edgedet.errors import InputError
from edgedet.manifest import Check, EngineManifest
from edgedet.runner import Runner
from edgedet.runtimes import Int8Layout
from edgedet.runtimes.onnxruntime import Session

CHECKED_IMAGES = 256
CALIBRATION_IMAGES = 64
STAND_IN_IMAGES = 8
# An untrained engine is only timed, and its speed does not depend on its ranges.
UNTRAINED_IMAGES = 2


def build_graph(
    site: Site, source: onnx.ModelProto, layout: Int8Layout, images: Split | None, max_drop: float
) -> EngineManifest:
    precision, progress = site.order.precision, site.order.progress
    if precision == "fp32":
        return site.build(source)
    if precision == "int8" and images is None and site.model.is_trained:
        raise InputError(
            "INT8 needs images to calibrate on. Pass --data with the model's training set, "
            "or a folder of similar images."
        )
    is_guarded = _is_guarded(site, max_drop)
    inputs = _inputs(site, images, CHECKED_IMAGES if is_guarded else CALIBRATION_IMAGES)
    calibration = inputs.first(CALIBRATION_IMAGES)
    reduction: Reduction
    if precision == "int8":
        reduction = Int8(source, calibration, layout, progress)
    elif precision == "fp16":
        probed = calibration if is_guarded else calibration.first(0)
        reduction = Fp16(source, probed.repeated("Looking for overflow", progress))
    else:
        reduction = Bf16(source)
    every_node = nodes_of(split_into_layers(source))

    @lru_cache(maxsize=1)  # The folder holds one attempt.
    def build(nodes: frozenset[str]) -> EngineManifest:
        model = reduction.graph(nodes)
        manifest = site.build(model, every_node - nodes)
        if precision != "int8":
            return manifest
        total, in_int8 = graph.count_multiply_adds(model)
        facts = {"int8_share": in_int8 / total, "int8_weight_bits": layout.weight_bits}
        return manifest.model_copy(update=facts | {"calibrated_on": calibration.split.describe()})

    nodes, check = nodes_of(reduction.layers), Check(float_layers=list(reduction.overflowing))
    if is_guarded:
        can_run = site.can_run

        def open_with(nodes: Collection[str]) -> Runner:
            if can_run:
                return site.open(build(frozenset(nodes)))
            return simulate(reduction, nodes, inputs)

        fp32 = Session(source.SerializeToString(), site.model)
        standard = Standard.of(fp32, inputs, images is not None, max_drop, progress)
        guard = Guard(standard, fp32, reduction, precision, open_with)
        nodes, check = guard.choose("engine" if can_run else "onnx")
    return build(frozenset(nodes)).model_copy(update={"check": check})


def build_checkpoint(site: Site, images: Split | None, max_drop: float) -> EngineManifest:
    """It is checked as a graph is, but has no layers to choose between."""
    manifest, precision = site.build(site.source), site.order.precision
    if precision == "fp32" or not _is_guarded(site, max_drop):
        return manifest
    inputs = _inputs(site, images, CHECKED_IMAGES)
    with closing(site.open(manifest.model_copy(update={"precision": "fp32"}))) as fp32:
        standard = Standard.of(fp32, inputs, images is not None, max_drop, site.order.progress)
    loss = standard.measure(site.open(manifest), "Checking")
    if not standard.accepts(loss):
        raise standard.refusal(loss, precision, f"The runtime {site.runtime_name} cannot mend that")
    return manifest.model_copy(update={"check": standard.record(loss, loss, [], "engine")})


def _is_guarded(site: Site, max_drop: float) -> bool:
    return site.model.is_trained and max_drop < 1


def _inputs(site: Site, images: Split | None, most: int) -> Inputs:
    most = most if site.model.is_trained else UNTRAINED_IMAGES
    return Inputs.of(
        images or generated_images(STAND_IN_IMAGES), site.model, most, site.order.progress
    )
