"""Race edgedet against its peers, and print each ratio with its range over the rounds.

    python -m benchmarks.peers DATA --peer-python PYTHON [--only inference,training]

`make bench` runs this. What it trains stays in --work, so a second run only measures.
"""

import argparse
from pathlib import Path

from benchmarks.peers import building, inference, retinanet, scoring, training
from benchmarks.peers.field import Field
from benchmarks.peers.yolo import Yolo
from edgedet.datasets.source import open_dataset
from edgedet.host import this_host
from edgedet.storage import slug

RACES = {
    "inference": inference.default_detector,
    "import": inference.same_weights,
    "frames": inference.around_the_engine,
    "training": training.images_per_second,
    "retinanet": retinanet.against_eager,
    "building": building.checkpoint_to_profile,
    "scoring": scoring.against_pycocotools,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--peer-python", type=Path, required=True, help="One with ultralytics.")
    parser.add_argument("--peer-weights", type=Path, help="YOLO26n's. Without, it trains briefly.")
    parser.add_argument("--minutes", type=float, default=15, help="To train our detector for.")
    parser.add_argument("--only", default=",".join(RACES), help=", ".join(RACES))
    parser.add_argument("--work", type=Path, default=Path("bench"))
    arguments = parser.parse_args()
    if unknown := set(names := arguments.only.split(",")) - RACES.keys():
        parser.error(f"There is no race {', '.join(unknown)}. Use: {', '.join(RACES)}.")

    dataset = open_dataset(arguments.data)
    work = arguments.work.resolve() / slug(dataset.name)
    work.mkdir(parents=True, exist_ok=True)
    with Yolo(arguments.peer_python, work) as yolo:
        host = this_host()
        print(f"{host.cpu}, {host.cores} cores; {dataset.name}; {yolo.call('versions')}")
        field = Field(dataset, work, yolo, arguments.minutes, arguments.peer_weights)
        for name in names:
            for line in RACES[name](field):
                print(line, flush=True)


if __name__ == "__main__":
    main()
