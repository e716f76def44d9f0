"""Every kind of layer must survive a graph's capture, and TensorRT's kernels."""

import numpy as np
import pytest

import edgedet
from edgedet.deploy.engine import Engine
from edgedet.designs.compose import Request
from edgedet.models import agreement
from edgedet.models.checkpoint import load_weights, read_manifest
from edgedet.models.runner import TorchRunner
from edgedet.presets import PRESETS
from edgedet.training.workshop import save_untrained
from tests.gpu.support import RUNTIMES, needs_gpu, require_runtime
from tests.support import TINY

pytestmark = needs_gpu
CASES = [("torch", preset) for preset in PRESETS]
CASES += [(name, preset) for name in RUNTIMES[:2] for preset in ("fcos", "faster-rcnn")]


@pytest.mark.parametrize(("runtime", "preset"), CASES)
def test_a_preset_gives_the_cpus_outputs(runtime, preset, tmp_path):
    require_runtime(runtime)
    checkpoint = tmp_path / "model.safetensors"
    save_untrained(Request.of(TINY | {"preset": preset}).design().recipe, ["a", "b"], checkpoint)
    model = checkpoint if runtime == "torch" else edgedet.export(checkpoint).onnx
    single, half = (
        Engine.read(edgedet.build_engine(model, runtime=runtime, precision=each).engine)
        for each in ("fp32", "fp16")
    )
    described = single.manifest.model
    detector = load_weights(checkpoint, read_manifest(checkpoint), described.preprocessing.size)
    reference = TorchRunner(detector, described)
    boxes, scores = agreement.largest_errors(reference, single.load(None), described)
    assert boxes < agreement.BOX_TOLERANCE and scores < agreement.SCORE_TOLERANCE

    runner = half.load(None)
    runner.images[:] = reference.images
    (boxes, scores), (_, expected) = runner.run(), reference.run()
    assert np.isfinite(boxes).all()
    assert scores.max() == pytest.approx(expected.max(), abs=0.02)
