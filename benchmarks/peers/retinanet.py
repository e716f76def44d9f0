"""torchvision's RetinaNet with ResNet-50, as our FP32 engine and as its own eager model."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median

import cv2
import torch
from torchvision.models.detection import RetinaNet, retinanet_resnet50_fpn

import edgedet
from benchmarks.peers.field import Field, busy_threshold
from benchmarks.peers.race import Race, boxes_line, in_ms, timed
from edgedet.datasets.dataset import Split
from edgedet.images import Image

# Images are given this size, so that neither side pads.
SIZE = (320, 256)
ROUNDS, IMAGES = 7, 3
STEPS, BATCH = 12, 2


def against_eager(field: Field) -> Iterator[str]:
    classes, weights = field.dataset.classes, field.work / "retinanet.pth"
    model = retinanet_resnet50_fpn(
        weights_backbone=None,
        num_classes=1 + len(classes),
        **{"min_size": min(SIZE), "max_size": max(SIZE), "detections_per_img": 100},
    )
    if not weights.exists():
        _train_briefly(model, field.dataset.training(), weights)
    model.load_state_dict(torch.load(weights, weights_only=True))
    engine = field.work / "retinanet-fp32"
    if not engine.exists():
        checkpoint, onnx = weights.with_suffix(".safetensors"), weights.with_suffix(".onnx")
        edgedet.import_model(weights, classes=classes, size=SIZE, out=checkpoint)
        edgedet.export(checkpoint, out=onnx)
        edgedet.build_engine(onnx, runtime="openvino", out=engine)

    @torch.inference_mode()
    def eager(image: Image) -> torch.Tensor:
        return model([_pixels(image)])[0]["scores"]

    def turn(detect: object) -> float:
        return median(timed(detect, each) for each in images)

    def in_layout(layout: torch.memory_format) -> float:
        model.eval().to(memory_format=layout)
        return min(turn(eager) for _ in range(2))

    images = [cv2.resize(each, SIZE) for each in field.photos.images[:IMAGES]]
    threshold = model.score_thresh = busy_threshold(engine, images)
    model.to(memory_format=min((torch.contiguous_format, torch.channels_last), key=in_layout))
    with edgedet.open_engine(engine, score_threshold=threshold) as ours:
        counts = [fmean(len(ours(x).scores) for x in images), fmean(len(eager(x)) for x in images)]
        race = Race.run(partial(turn, ours), partial(turn, eager), ROUNDS)
    yield race.line("RetinaNet in OpenVINO FP32, against torchvision", in_ms)
    yield boxes_line(threshold, *counts)


def _pixels(image: Image) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1) / 255


def _train_briefly(model: RetinaNet, split: Split, out: Path) -> None:
    """Enough for its BatchNorm to settle."""
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)
    samples = list(split.spread(STEPS * BATCH).samples)
    for start in range(0, len(samples), BATCH):
        batch = samples[start : start + BATCH]
        targets = [
            {"boxes": torch.from_numpy(corners), "labels": torch.from_numpy(labels) + 1}
            for corners, labels in (each.training_targets() for each in batch)
        ]
        sum(model([_pixels(each.read()) for each in batch], targets).values()).backward()
        optimiser.step()
        optimiser.zero_grad()
    torch.save(model.state_dict(), out)
