import contextlib
import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

import rads_jax as rads
from rads_jax.data.images import ImageError, load_images, require_images
from tests import tiny

WHOLE = rads.Preprocessing(size=tiny.SIZE)
PIXELS = tiny.images(1)[0]
GREY = PIXELS[..., 0]


def through(tmp_path, image, name="x.png", preprocessing=WHOLE, **options):
    image.save(tmp_path / name, **options)
    return rads.load_image(tmp_path / name, preprocessing)


def assert_near(found, expected, tolerance):
    assert found.dtype == np.uint8
    assert np.abs(found.astype(int) - expected).mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("x.png", "RGBA", {}, 0),
        ("x.bmp", "RGB", {}, 0),
        ("x.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("x.tif", "CMYK", {}, 0),
        ("x.webp", "RGB", {"lossless": True}, 0),
        ("IMG.JPG", "RGB", {"quality": 98, "progressive": True, "subsampling": 0}, 2),
        ("x.jpg", "CMYK", {"quality": 98}, 2),
        ("png-by-another-name.jpg", "RGB", {"format": "PNG"}, 0),
        ("x.gif", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (32, 32))]}, 4),
    ],
)
def test_every_format_shows_the_same_picture(tmp_path, name, mode, options, tolerance):
    image = Image.fromarray(PIXELS).convert(mode)
    assert_near(through(tmp_path, image, name, **options), PIXELS, tolerance)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("x.png", Image.fromarray(GREY)),
        ("x.png", Image.fromarray(GREY).convert("LA")),
        ("x.png", Image.fromarray(GREY).convert("P")),
        ("x.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("x.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("x.tif", Image.fromarray(GREY / np.float32(255))),
    ],
)
def test_grey_of_any_depth(tmp_path, name, image):
    assert_near(through(tmp_path, image, name), GREY[..., None], 0)


def test_transparency_is_shown_over_white(tmp_path):
    alpha = np.zeros((32, 32), np.uint8)
    alpha[:8], alpha[8:16] = 255, 128
    strokes = Image.new("RGBA", (32, 32))
    strokes.putalpha(Image.fromarray(alpha))
    for image in (strokes, strokes.convert("LA"), strokes.quantize()):
        assert_near(through(tmp_path, image), 255 - alpha[..., None], 0)
    keyed = Image.fromarray(np.where(alpha, 0, 1000).astype(np.uint16))
    assert_near(through(tmp_path, keyed, transparency=1000), np.where(alpha, 0, 255)[..., None], 0)


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_undone(tmp_path, orientation, name):
    # How a camera stores an upright picture under each tag, from the EXIF standard.
    turned = PIXELS.swapaxes(0, 1) if orientation > 4 else PIXELS
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (0,), 7: (0, 1), 8: (1,)}.get(orientation, ())
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_near(
        through(tmp_path, Image.fromarray(np.flip(turned, flips)), name, exif=exif), PIXELS, 0
    )


def test_faulty_exif_costs_neither_the_picture_nor_its_orientation(tmp_path):
    # A quarter turn, and a resolution given as text, which Pillow cannot write back.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    mistyped = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert_near(through(tmp_path, Image.fromarray(np.rot90(PIXELS)), exif=mistyped), PIXELS, 0)
    assert_near(through(tmp_path, Image.fromarray(PIXELS), exif=b"Exif\0\0junk junk"), PIXELS, 0)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    image = Image.fromarray(PIXELS)
    assert_near(through(tmp_path, image, icc_profile=srgb), PIXELS, 0)
    assert_near(through(tmp_path, image, icc_profile=swapped), PIXELS[..., ::-1], 1)
    assert_near(through(tmp_path, image, icc_profile=b"broken"), PIXELS, 0)


@pytest.mark.parametrize("size", [(1, 1), (16, 4000), (225, 227), (8000, 6000)])
@pytest.mark.parametrize("crop", [None, 0.875])
def test_any_size_loads(tmp_path, size, crop):
    pixels = through(tmp_path, Image.new("L", size, 77), "x.jpg", rads.Preprocessing(crop=crop))
    assert pixels.shape == (224, 224, 3)
    assert_near(pixels, 77, 1)


def test_the_crop_is_central(tmp_path):
    framed = Image.fromarray(np.pad(PIXELS, ((16, 16), (40, 40), (0, 0))))
    assert_near(
        through(tmp_path, framed, preprocessing=rads.Preprocessing(32, crop=0.5)), PIXELS, 0
    )


def encoded(format):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, format)
    return file.getvalue()


def claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = encoded("PNG")
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", b"some text", "not an image"),
        ("a.jpg", encoded("JPEG")[:-100], "truncated"),
        ("a.png", encoded("PNG")[:-200], "truncated"),
        ("a.jpg", encoded("EPS"), "not an image"),
        ("a.HEIC", b"\0\0\0\x18ftypheic" + bytes(50), "convert it to JPEG"),
        ("a.png", claiming(50_000), "120 megapixels"),
        ("a.png", claiming(11_000), "120 megapixels"),
        ("a.png", None, "no such file"),
        ("a.png", os.mkfifo, "not a regular file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gives_its_reason_and_the_rest_go_on(tmp_path, photos, name, content, reason):
    if content is not None:
        content(tmp_path / name) if callable(content) else (tmp_path / name).write_bytes(content)
    paths = [photos / "0.png", tmp_path / name, photos / "1.png"]
    first, error, last = load_images(paths, WHOLE)
    assert reason in error.reason
    np.testing.assert_array_equal([first, last], tiny.images(6)[:2])
    with pytest.raises(rads.RadsError, match=f"{name}: .*{reason}"):
        list(require_images(paths, WHOLE))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP"])
def test_random_damage_gives_a_picture_or_an_image_error(tmp_path, format):
    rng, whole = np.random.default_rng(0), np.frombuffer(encoded(format), np.uint8)
    for _ in range(40):
        damaged = whole.copy()
        damaged[rng.integers(0, 200, 3)] = rng.integers(0, 256, 3)
        (tmp_path / "x").write_bytes(damaged.tobytes())
        with contextlib.suppress(ImageError):
            assert rads.load_image(tmp_path / "x", WHOLE).shape == PIXELS.shape


def test_real_files(data):
    loaded = {path.name: rads.load_image(path, WHOLE) for path in (data / "formats").iterdir()}
    assert_near(loaded["Portrait_6.jpg"], loaded["Portrait_1.jpg"], 3)
    assert_near(loaded["hopper.webp"], loaded["hopper.bmp"], 3)
    assert_near(loaded["basn6a16.png"][0, 0], 255, 0)
    assert 50 < loaded["basn0g16.png"].mean() < 200
    assert {pixels.shape for pixels in loaded.values()} == {PIXELS.shape}
