import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from edgedet import InputError
from edgedet.images import find_images, read_header, read_image
from tests.support import cut_off

PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 4), np.uint8), (60, 40))
RGB, GREY = PIXELS[..., :3].copy(), PIXELS[..., :1].repeat(3, axis=2)


def by_opencv(file):
    return cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_alpha_and_16_bits_keep_their_values(suffix):
    for stored, expected in (
        (PIXELS[..., 0], GREY),
        (PIXELS[..., 0] * np.uint16(257), GREY),
        (PIXELS[..., :2], GREY),
        (PIXELS, RGB),
    ):
        Image.fromarray(stored).save(f"a{suffix}")
        assert np.array_equal(read_image(f"a{suffix}"), expected)
    cv2.imwrite(f"a{suffix}", RGB[..., ::-1] * np.uint16(257))
    assert np.array_equal(read_image(f"a{suffix}"), RGB)


@pytest.mark.parametrize(
    ("mode", "file"), [("CMYK", "a.jpg"), ("L", "a.jpg"), ("P", "a.png"), ("1", "a.bmp")]
)
def test_other_modes_equal_opencvs(mode, file):
    Image.fromarray(RGB).convert(mode).save(file)
    assert np.abs(read_image(file) - by_opencv(file)).max() <= 1


@pytest.mark.parametrize("file", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_every_exif_orientation_equals_opencvs(file):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(RGB).save(file, exif=exif)
        assert np.array_equal(read_image(file), by_opencv(file)), orientation
        assert read_header(file).upright == by_opencv(file).shape[1::-1]


@pytest.mark.parametrize("file", ["a.jpg", "a.png", "a.webp", "a.tif", "a.bmp"])
def test_a_cut_off_image_is_refused_in_our_words_alone(file, capfd):
    Image.fromarray(RGB).save(file)
    with pytest.raises(InputError, match=f"{file} is cut off"):
        read_image(cut_off(Path(file)))
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_300, 60_000])
def test_too_many_pixels_are_refused_by_the_header(side):
    Image.new("L", (1, 1)).save("a.png")
    content = bytearray(Path("a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("a.png").write_bytes(content)
    with pytest.raises(InputError, match="over 175,000,000 pixels"):
        read_image("a.png")


def test_links_that_lead_in_a_circle_end():
    for here, there in ("ab", "ba"):
        Path("root", here).mkdir(parents=True)
        Path("root", here, "1.jpg").touch()
        Path("root", here, "link").symlink_to(f"../{there}")
    assert len(find_images(Path("root"))) == 4
