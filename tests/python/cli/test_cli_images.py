"""How the command decodes and prepares images, with Pillow as the oracle."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import small_models as models
from small_models import assert_identical

PIXELS = np.random.default_rng(0).integers(256, size=(21, 34, 3), dtype=np.uint8)


def encode(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(width, height, rows, bits=8, channels=3, interlaced=False):
    """For the files that Pillow does not write."""
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


PNG = encode(Image.fromarray(PIXELS), "PNG")
JPEG = encode(Image.fromarray(PIXELS), "JPEG")


def feed(cli, contents, shape, dtype="float32", options=()):
    """What a model with such an input is given."""
    return cli.run(models.identity(shape, dtype), "-i", cli.write("image", contents), *options)["y"]


def decode(cli, contents):
    return feed(cli, contents, [1, "height", "width", 3], "uint8")[0]


def assert_decodes_as_pillow(cli, contents, file_format):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB")
    # JPEG leaves the last bit to the decoder.
    tolerance = 1 if file_format == "JPEG" else 0
    np.testing.assert_allclose(decode(cli, contents), np.asarray(expected, int), 0, tolerance)


@pytest.mark.parametrize(
    ("file_format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("PNG", "P", {"transparency": 0}),
        ("PNG", "P", {"bits": 4}),
        ("PNG", "L", {"transparency": 7}),
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
    ],
)
def test_every_colour_mode_becomes_rgb(cli, file_format, mode, options):
    image = Image.fromarray(np.dstack([PIXELS, PIXELS[::-1, :, 0]]))
    if mode == "CMYK":
        image = Image.frombytes("CMYK", image.size, image.tobytes())
    elif mode == "P":
        image = image.convert("RGB")
    assert_decodes_as_pillow(cli, encode(image.convert(mode), file_format, **options), file_format)


@pytest.mark.parametrize(
    "planes", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 0]], ids=["L", "LA", "RGB", "RGBA"]
)
def test_sixteen_bits_are_rounded_for_a_uint8_input(cli, planes):
    # The two bytes of each differ, so that their order matters.
    wide = np.maximum(PIXELS[..., planes].astype(int) * 257 - 100, 0).astype(">u2")
    expected = PIXELS if len(planes) > 2 else PIXELS[..., [0, 0, 0]]
    assert_identical(decode(cli, raw_png(34, 21, wide, 16, len(planes))), expected)


LEVELS = np.random.default_rng(1).integers(65536, size=(21, 34, 4))


@pytest.mark.parametrize("channels", [1, 2, 3, 4], ids=["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint16", "int32"])
def test_sixteen_bits_reach_an_input_that_holds_them(cli, channels, dtype):
    contents = raw_png(34, 21, LEVELS[..., :channels].astype(">u2"), 16, channels)
    pixels = LEVELS[None, ..., : 3 if channels > 2 else 1].transpose(0, 3, 1, 2)
    expected = pixels / 65535 if dtype.startswith("float") else pixels
    assert_identical(feed(cli, contents, list(pixels.shape), dtype), expected.astype(dtype))


@pytest.mark.parametrize("dtype", ["float64", "uint16", "int32"])
def test_eight_bits_reach_a_wide_input_exactly(cli, dtype):
    expected = PIXELS / 255 if dtype == "float64" else PIXELS.astype(dtype)
    assert_identical(feed(cli, PNG, [1, 21, 34, 3], dtype)[0], expected)


@pytest.mark.parametrize("shape", [[1, 3, 7, 7], [1, 50, 41, 3], [1, 1, 4, 17], [1, 9, 1, 1]])
def test_sixteen_bits_are_prepared_as_eight_are(cli, shape):
    options = ["--crop=0.8", "--mean=0.1,0.2,0.3", "--std=0.5,0.6,0.7"]
    wide = raw_png(34, 21, (PIXELS.astype(int) * 257).astype(">u2"), 16)
    expected = feed(cli, PNG, shape, options=options)
    np.testing.assert_allclose(feed(cli, wide, shape, options=options), expected, atol=2e-6)


def test_exif_turns_sixteen_bits_upright(cli):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    grey = LEVELS[..., 0].astype(np.uint16)
    contents = encode(Image.fromarray(grey), "PNG", exif=exif)
    assert_identical(feed(cli, contents, [1, 1, "h", "w"], "uint16")[0, 0], np.rot90(grey, -1))


def test_an_interlaced_png_is_put_together(cli):
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in PIXELS[y::dy, x::dx]]
    assert_identical(decode(cli, raw_png(34, 21, rows, interlaced=True)), PIXELS)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("byte_order", "<>")
def test_exif_turns_the_image_upright(cli, file_format, orientation, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ExifTags.Base.Orientation] = orientation
    contents = encode(Image.fromarray(PIXELS), file_format, exif=exif)
    assert_decodes_as_pillow(cli, contents, file_format)


@pytest.mark.parametrize(
    ("size", "crop", "resized"),
    [
        ((7, 7), 1, (7, 11)),
        ((7, 7), 0.7, (10, 16)),
        ((50, 50), 1, (50, 80)),
        ((4, 17), 1, (10, 17)),
    ],
)
def test_resizing_is_antialiased_and_the_crop_is_central(cli, size, crop, resized):
    # Of low contrast, so that the filter's overshoot is not clipped.
    pixels = PIXELS // 2 + 64
    planes = [Image.fromarray(plane) for plane in pixels.transpose(2, 0, 1).astype(np.float32)]
    expected = np.stack([plane.resize(resized[::-1], Image.Resampling.BICUBIC) for plane in planes])
    top, left = (resized[0] - size[0]) // 2, (resized[1] - size[1]) // 2
    expected = expected[:, top : top + size[0], left : left + size[1]] / 255
    contents = encode(Image.fromarray(pixels), "PNG")
    actual = feed(cli, contents, [1, 3, *size], options=[f"--crop={crop}"])
    np.testing.assert_allclose(actual[0], expected, atol=1e-6)


def test_mean_and_std_apply_by_channel(cli):
    actual = feed(cli, PNG, ["n", 3, "h", "w"], options=["--mean", "0.1,0.2,0.3", "--std", "0.5"])
    expected = (PIXELS / 255 - [0.1, 0.2, 0.3]) / 0.5
    np.testing.assert_allclose(actual[0], expected.transpose(2, 0, 1), atol=1e-6)


def test_size_settles_a_dynamic_height_and_width(cli):
    actual = feed(cli, PNG, ["n", 3, "h", "w"], "float16", ["--size", "9"])
    assert (actual.shape, actual.dtype) == ((1, 3, 9, 9), np.float16)


def test_a_model_of_one_channel_gets_grey(cli):
    expected = PIXELS @ [0.299, 0.587, 0.114] / 255
    np.testing.assert_allclose(feed(cli, PNG, [1, 1, 21, 34])[0, 0], expected, atol=1e-6)


BAD_IMAGES = {
    "short JPEG": (JPEG[:-200], "Premature end"),
    "damaged JPEG": (JPEG[:3] + bytes(50), "cannot decode the JPEG"),
    "short PNG": (PNG[:-200], "truncated"),
    "damaged PNG": (PNG[:100] + bytes(50) + PNG[150:], "cannot decode the PNG"),
    "huge PNG": (raw_png(999_999, 999_999, []), "over the limit"),
    "GIF": (encode(Image.fromarray(PIXELS), "GIF"), "not a JPEG or PNG"),
}


@pytest.mark.parametrize(("contents", "cause"), BAD_IMAGES.values(), ids=BAD_IMAGES)
def test_a_bad_image_is_named_with_the_cause(cli, contents, cause):
    model = cli.write("m.onnx", models.colour_classifier())
    message = cli.error("classify", model, cli.write("photo.jpg", contents))
    assert "photo.jpg" in message
    assert cause in message


@pytest.mark.parametrize(
    ("shape", "dtype"), [([1, 100], "float32"), ([1, 5, 8, 8], "float32"), ([1, 3, 8, 8], "int64")]
)
def test_an_input_that_is_no_image_is_refused(cli, shape, dtype):
    model = cli.write("m.onnx", models.identity(shape, dtype))
    assert "an image needs" in cli.error("run", model, "-i", cli.write("a.png", PNG), "-o", "out")
