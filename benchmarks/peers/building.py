"""From a checkpoint to an INT8 engine with its mAP and latency, against export and `val`."""

from collections.abc import Iterator
from functools import partial

import edgedet
from benchmarks.peers.field import INT8, PEER_HEADS, PEER_INT8, Field
from benchmarks.peers.race import Race, in_seconds, timed

ROUNDS = 3


def checkpoint_to_profile(field: Field) -> Iterator[str]:
    """Each with its defaults, so ours also guards the INT8 engine's mAP, and takes intervals."""
    checkpoint, data, folder = field.checkpoint, field.dataset, field.work / "building"
    onnx, engine = folder / "model.onnx", folder / "engine"
    steps = {
        "export": partial(edgedet.export, checkpoint, out=onnx),
        "build": partial(edgedet.build_engine, onnx, data=data, out=engine, **INT8),
        "profile": partial(edgedet.profile, engine, data=data, out=folder / "profile.json"),
    }
    seconds = {}

    def ours() -> float:
        seconds.update({name: timed(step) for name, step in steps.items()})
        return sum(seconds.values())

    options = {"data": field.peer_data, "nms": PEER_HEADS[field.peer_head], **PEER_INT8}
    theirs = partial(field.yolo.call, "export_and_validate", weights=field.peer_weights, **options)
    race = Race.run(ours, partial(timed, theirs), ROUNDS)
    yield race.line("Checkpoint to a profiled INT8 engine", in_seconds)
    yield "  Our last round: " + ", ".join(f"{x} {each:.1f} s" for x, each in seconds.items())
