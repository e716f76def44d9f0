import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import edgedet
from edgedet import InputError
from edgedet.boxes import iou
from edgedet.datasets import shapes
from tests.support import cut_off, everything_in


@pytest.fixture
def photos(data):
    folder = Path("photos")
    (folder / "día 2").mkdir(parents=True)
    for name in ("a.jpg", "día 2/a.JPG", "b.1.jpeg"):
        shutil.copy(data / "val/1.jpg", folder / name)
    return folder


def write_video(path, frames=20):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    for image in shapes.generate("val", frames).images():
        writer.write(cv2.resize(image, (320, 240)))
    writer.release()
    return path


def test_boxes_are_in_original_pixels_and_drawn_there(engine):
    overlaps = []
    for sample in shapes.generate("val", 8).samples:
        large = cv2.resize(sample.read(), None, fx=3, fy=3)[..., ::-1]
        cv2.imwrite("large.png", large)
        result = edgedet.predict(engine, "large.png", score_threshold=0.05)
        best = result.predictions[0].detections[0]
        overlaps.append(iou(np.array(best.box), 3 * sample.training_targets()[0]).max())

        drawn = cv2.imread(str(result.folder / "large.png"))
        left, _, right, bottom = np.array(best.box).round().astype(int)
        edge = min(bottom, len(drawn) - 1), (left + right) // 2
        assert drawn.shape == large.shape and (drawn[edge] != large[edge]).any()
    assert np.median(overlaps) > 0.7


def test_a_folder_keeps_its_layout_and_is_not_fed_its_own_pictures(engine, photos):
    for _ in range(2):
        result = edgedet.predict(engine, photos, out=photos / "drawn")
        assert len(result.predictions) == 3
    expected = ["a.jpg", "b.1.jpeg", "día 2", "día 2/a.JPG", "predictions.json"]
    assert everything_in(result.folder) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs links and arbitrary bytes in names")
def test_no_image_in_a_folder_is_passed_over(engine, photos, data):
    (photos / "día 2/predictions.json").write_text("[]")
    (photos / "linked").symlink_to(data / "val")
    (photos / "loop").symlink_to(photos.absolute())
    shutil.copy(photos / "a.jpg", photos / os.fsdecode(b"caf\xe9.jpg"))
    for _ in range(2):
        assert len(edgedet.predict(engine, photos, out="drawn").predictions) == 3 + 24 + 1


def test_the_source_is_never_drawn_over(engine, photos):
    with pytest.raises(InputError, match="would replace it"):
        edgedet.predict(engine, photos, out=photos)


def test_a_bad_image_leaves_no_output(engine, photos):
    cut_off(photos / "b.1.jpeg")
    with pytest.raises(InputError, match=r"b\.1\.jpeg is cut off"):
        edgedet.predict(engine, photos)
    assert not Path("predictions").exists()


def test_a_video_gives_a_video(engine):
    result = edgedet.predict(engine, write_video(Path("clip.avi")), score_threshold=0.1)
    assert [each.frame for each in result.predictions] == list(range(20))
    assert any(each.detections for each in result.predictions)
    drawn = cv2.VideoCapture(str(result.folder / "clip.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (20, 10)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.avi", "clip.mkv"])
def test_a_cut_off_video_is_refused(engine, name):
    with pytest.raises(InputError, match="cut off"):
        edgedet.predict(engine, cut_off(write_video(Path(name))))
    assert everything_in(Path()) == [name]
