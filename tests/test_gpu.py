from dataclasses import replace

import pytest
import torch

import edgedet
from edgedet.runtimes.tensorrt import _gpu_name
from edgedet.training.device import Device
from tests.support import TINY

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no NVIDIA GPU"),
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_training_on_cuda_gives_a_detector_that_deploys(dtype, monkeypatch):
    device = Device.named(None)
    assert device.torch_device.type == "cuda"
    monkeypatch.setattr(Device, "named", lambda name: replace(device, dtype=dtype))
    trained = edgedet.train("shapes", steps=700, learning_rate=5e-3, **TINY)
    assert trained.accuracy.map50 > 0.3

    built = edgedet.build_engine(edgedet.export(trained.checkpoint).onnx, runtime="onnxruntime")
    measured = edgedet.profile(built.engine, data="shapes")
    assert measured.accuracy.map == pytest.approx(trained.map, abs=0.005)


def test_the_tensorrt_builder_names_this_gpu():
    assert _gpu_name() == torch.cuda.get_device_name(0)
