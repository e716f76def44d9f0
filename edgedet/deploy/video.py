"""Reading and writing video, one frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from edgedet.errors import EdgedetError, InputError
from edgedet.images import Image

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ts")
# Some containers only estimate their length, so a video may end a little before it.
_LEAST_SHARE_READ = 0.9


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        # An absolute path cannot be taken for one of FFmpeg's protocols.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        self.frame_rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.stated_frames = max(1.0, self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if not self._capture.isOpened() or self.frame_rate <= 0:
            raise self._damaged()

    def frames(self) -> Iterator[Image]:
        count, seconds = 0, 0.0
        try:
            while (read := self._capture.read())[0]:
                count += 1
                seconds = max(seconds, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
                yield np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), np.uint8)
        finally:
            self._capture.release()
        # With a variable frame rate, the time reached says more than the count.
        if max(count, seconds * self.frame_rate) < _LEAST_SHARE_READ * self.stated_frames:
            raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(f"{self.path} is cut off or not a video. Copy or convert it again.")


@contextmanager
def video_writer(path: Path, frame_rate: float, like: Image) -> Iterator[cv2.VideoWriter]:
    height, width = like.shape[:2]
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    writer = cv2.VideoWriter(
        str(path.absolute()), cv2.CAP_FFMPEG, codec, round(frame_rate, 2), (width, height)
    )
    if not writer.isOpened():
        raise EdgedetError(
            f"OpenCV cannot write a {width}×{height} MP4. Save the frames as images, and use those."
        )
    try:
        yield writer
    finally:
        writer.release()
    # OpenCV ignores a failed write. An MP4's index comes last, so one that was cut off has none.
    written = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    is_whole = written.isOpened() and written.get(cv2.CAP_PROP_FRAME_COUNT) > 0
    written.release()
    if not is_whole:
        raise OSError(f"Could not write all of {path.name}")
