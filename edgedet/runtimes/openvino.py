"""OpenVINO, on the CPU."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import openvino

from edgedet.errors import EdgedetError, InputError, gist
from edgedet.graph import INPUT, OUTPUTS
from edgedet.host import this_host
from edgedet.manifest import EngineManifest
from edgedet.postprocess import Floats
from edgedet.runner import Layer, Runner, profiled_passes
from edgedet.runtimes import GraphRuntime, Int8Layout, Order
from edgedet.runtimes.layers import with_stages
from edgedet.runtimes.onnxruntime import safe_weight_bits

FILE = "model.xml"
DEVICE = "CPU"
KEEP_PRECISION = "precise_0"


@cache
def core() -> openvino.Core:
    """One for the whole process.

    Each puts in a signal stack, and restores the last when it is freed. Two freed out of order
    leave one that is unmapped, and the next Ctrl-C or ending child is a segmentation fault.
    """
    return openvino.Core()


class OpenVino(GraphRuntime):
    version: str = openvino.__version__.partition("-")[0]
    precisions = ("fp32", "bf16", "int8")

    @property
    def int8_layout(self) -> Int8Layout:
        return Int8Layout(
            ("Add", "Split"), symmetric=False, whole_operators=False, weight_bits=safe_weight_bits()
        )

    def require_build(self, precision: str) -> None:
        native = core().get_property(DEVICE, "OPTIMIZATION_CAPABILITIES")
        if precision.upper() not in native:
            raise InputError(
                f"OpenVINO has no native {precision} kernels for this CPU. Use another precision."
            )

    def build(self, model: onnx.ModelProto, order: Order) -> None:
        precision, folder = order.precision, order.folder
        try:
            converted = core().read_model(model.SerializeToString())
            for node in converted.get_ops() if precision == "bf16" else ():
                # Unmarked, only what follows the last convolution would be spared from BF16.
                name = node.friendly_name
                # A convolution with a bias becomes two nodes.
                if (
                    name.startswith("decode/")
                    or name.removesuffix("/WithoutBiases") in order.float_nodes
                ):
                    node.rt_info[KEEP_PRECISION] = ""
        except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
            raise EdgedetError(
                f"OpenVINO cannot convert this model ({gist(error)}). Try --runtime onnxruntime."
            ) from error
        try:
            openvino.save_model(converted, folder / FILE, compress_to_fp16=False)
        except RuntimeError as error:
            raise OSError(f"Could not write {folder / FILE} ({gist(error)})") from error
        self._compile(folder, precision, this_host().cores)

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> "Request":
        self.require_build(manifest.precision)
        return Request(partial(self._compile, folder, manifest.precision, threads))

    def open_cached(
        self, folder: Path, manifest: EngineManifest, threads: int, cache: Path
    ) -> "Request":
        self.require_build(manifest.precision)
        return Request(
            partial(self._compile, folder, manifest.precision, threads, CACHE_DIR=str(cache))
        )

    def _compile(
        self, folder: Path, precision: str, threads: int, **extra: object
    ) -> openvino.CompiledModel:
        # Left alone, OpenVINO runs "FP32" models in BF16 wherever the CPU can.
        wanted = openvino.Type.bf16 if precision == "bf16" else openvino.Type.f32
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": wanted,
            "INFERENCE_NUM_THREADS": threads,
            **extra,
        }
        try:
            compiled = core().compile_model(folder / FILE, DEVICE, settings)
        except RuntimeError as error:
            raise EdgedetError(
                f"OpenVINO {self.version} cannot compile this engine ({gist(error)}). "
                "Build it again here, or with --runtime onnxruntime."
            ) from error
        actual = compiled.get_property("INFERENCE_PRECISION_HINT")
        if actual != wanted:
            raise EdgedetError(
                f"OpenVINO would run this {precision} engine in {actual.get_type_name()}. "
                "Use another precision."
            )
        return compiled


class Request(Runner):
    def __init__(self, compile_model: Callable[..., openvino.CompiledModel]) -> None:
        self._compile, compiled = compile_model, compile_model()
        self.threads = int(compiled.get_property("INFERENCE_NUM_THREADS"))
        self._request = compiled.create_infer_request()
        self.images = self._request.get_tensor(INPUT).data
        self.images[:] = 0
        self._boxes, self._scores = (self._request.get_tensor(name).data for name in OUTPUTS)

    def run(self) -> tuple[Floats, Floats]:
        self._request.infer(share_outputs=True)
        return self._boxes, self._scores

    def layers(self) -> list[Layer]:
        counted = Request(partial(self._compile, PERF_COUNT=True))
        counted.images[:] = self.images
        return counted._counted_layers()

    def _counted_layers(self) -> list[Layer]:
        # Its counters are means over every pass so far, the cold first one too.
        totals = [self._run_and_count()]
        totals += [self._run_and_count() for _ in profiled_passes()]
        layers = []
        readers: dict[str, str] = {}
        for node in self._request.get_compiled_model().get_runtime_model().get_ordered_ops():
            name = node.friendly_name
            if name in totals[0]:
                passes = np.diff([count * each[name] for count, each in enumerate(totals, 1)])
                nodes = filter(None, node.rt_info["originalLayersNames"].astype(str).split(","))
                layers.append(Layer(name=name, nodes=list(nodes), ms=max(0, np.median(passes))))
                for each in node.input_values():
                    readers.setdefault(each.get_node().friendly_name, name)
        # Constants and views take no time.
        return [layer for layer in with_stages(layers, readers) if totals[-1][layer.name]]

    def _run_and_count(self) -> dict[str, float]:
        self.run()
        counters = self._request.profiling_info
        return {each.node_name: 1e3 * each.real_time.total_seconds() for each in counters}
