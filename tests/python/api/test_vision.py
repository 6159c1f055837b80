"""tilewise.vision against OpenCV, or NumPy where it has no such function.

The tolerances are those of docs/vision.md.
"""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import tilewise
from small_models import assert_identical
from tilewise import DeviceTensor, upload, vision

VALUE = 9
BORDERS = {"replicate": cv2.BORDER_REPLICATE, "constant": cv2.BORDER_CONSTANT}
INTERPOLATIONS = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR}
AFFINE = np.array([[0.913, 0.217, -1.31], [-0.171, 1.093, 2.77]])
PERSPECTIVE = np.vstack([AFFINE, [1.1e-3, -2.3e-3, 1]])


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).uniform(0, 256, shape).astype(dtype)


def images_of(dtype):
    return {
        "1x1": noise(1, 1, dtype=dtype),
        "column": noise(7, 1, 3, dtype=dtype),
        "odd": noise(37, 131, dtype=dtype),
        "colour": noise(21, 67, 3, dtype=dtype),
        "region": noise(30, 90, 4, dtype=dtype)[3:-4, 5:-2],
        "strided": noise(40, 30, 3, dtype=dtype)[::-2, :, 1].T,
    }


IMAGES = {
    f"{name}-{t}": image for t in ("uint8", "float32") for name, image in images_of(t).items()
}

each_image = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
each_border = pytest.mark.parametrize("border", BORDERS)
each_device = pytest.mark.parametrize("device", ["cpu", "opencl"])


def padded(image, border, y, x):
    """OpenCV has no constant border for some functions, so it is spelled out for them."""
    return cv2.copyMakeBorder(image.copy(), y, y, x, x, BORDERS[border], value=[VALUE] * 4)


def assert_near(actual, expected, tolerance):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)


@each_image
@each_border
@each_device
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_warps(image, border, device, interpolation):
    for ours, theirs, matrix in [
        (vision.warp_affine, cv2.warpAffine, AFFINE),
        (vision.warp_perspective, cv2.warpPerspective, PERSPECTIVE),
    ]:
        actual = ours(image, matrix, (33, 71), interpolation, border, device, value=VALUE)
        flags = INTERPOLATIONS[interpolation]
        expected = theirs(image.copy(), matrix, (71, 33), None, flags, BORDERS[border], [VALUE] * 4)
        if interpolation == "nearest":  # a place midway between two pixels may go either way
            assert np.mean(actual != expected) <= 0.001
        else:
            assert_near(actual, expected, 1 if image.dtype == np.uint8 else 0.01)


def test_an_inverse_matrix_leads_from_the_result_and_may_be_singular():
    image = noise(5, 6)
    assert_identical(
        vision.warp_affine(image, [[1, 0, 2], [0, 1, 1]], 3, inverse=True), image[1:4, 2:5]
    )
    assert (vision.warp_affine(image, [[0, 0, 2], [0, 0, 1]], inverse=True) == image[1, 2]).all()


@each_image
@each_border
@each_device
def test_medians_of_boxes(image, border, device):
    expected = cv2.medianBlur(padded(image, border, 1, 1), 3)[1:-1, 1:-1]
    assert_identical(vision.median3x3(image, border, device, value=VALUE), expected)
    for size in [5, 7, 17] if image.dtype == np.uint8 else [5]:
        r = size // 2
        actual = vision.nonlinear_filter(image, "median", size, "box", border, device, value=VALUE)
        assert_identical(actual, cv2.medianBlur(padded(image, border, r, r), size)[r:-r, r:-r])


@each_image
@each_border
@each_device
def test_filters_over_masks(image, border, device):
    given = np.array([[1, 0, 0, 1], [0, 0, 1, 1]], np.uint8)
    for size, mask, cells in [
        ((3, 6), "box", np.ones((3, 6), np.uint8)),
        (5, "cross", cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5))),
        (7, "disk", cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))),
        (None, given, given),
    ]:
        settings = {"borderType": BORDERS[border], "borderValue": [VALUE] * 4}
        y, x = np.array(cells.shape) // 2
        windows = sliding_window_view(padded(image, border, y, x), cells.shape, axis=(0, 1))
        ranked = np.sort(windows[: image.shape[0], : image.shape[1]][..., cells != 0])
        for function, expected in [
            ("min", cv2.erode(image.copy(), cells, **settings)),
            ("max", cv2.dilate(image.copy(), cells, **settings)),
            ("median", ranked[..., cells.sum() // 2]),
        ]:
            actual = vision.nonlinear_filter(
                image, function, size, mask, border, device, value=VALUE
            )
            assert_identical(actual, expected)


@each_image
@each_border
@each_device
def test_non_max_suppression(image, border, device):
    maxima = cv2.dilate(padded(image, border, 1, 1), None)[1:-1, 1:-1]
    actual = vision.non_max_suppression3x3(image, border, device, value=VALUE)
    assert_identical(actual, image * (image == maxima))


@each_image
@each_border
@each_device
def test_gradients(image, border, device):
    depth, tolerance = (cv2.CV_16S, 0) if image.dtype == np.uint8 else (cv2.CV_32F, 2e-3)
    wider = padded(image, border, 1, 1)
    for ours, theirs in [(vision.sobel, cv2.Sobel), (vision.scharr, cv2.Scharr)]:
        dx, dy = ours(image, border, device, value=VALUE)
        assert_near(dx, theirs(wider, depth, 1, 0)[1:-1, 1:-1], tolerance)
        assert_near(dy, theirs(wider, depth, 0, 1)[1:-1, 1:-1], tolerance)

    x, y = dx.astype(np.float32), dy.astype(np.float32)
    np.testing.assert_allclose(vision.magnitude(dx, dy, device), cv2.magnitude(x, y), rtol=3e-7)
    angles = vision.phase(dx, dy, device)
    assert ((angles >= 0) & (angles <= np.float32(2 * np.pi))).all()
    for expected, limit in [(np.arctan2(y, x, dtype=float), 2e-6), (cv2.phase(x, y), 2e-4)]:
        assert np.abs(np.exp(1j * angles.astype(float)) - np.exp(1j * expected)).max() <= limit


@each_image
@each_device
def test_statistics(image, device):
    for actual, expected in zip(
        vision.mean_and_deviation(image, device), cv2.meanStdDev(image.copy()), strict=True
    ):
        assert np.shape(actual) == image.shape[2:]
        np.testing.assert_allclose(np.ravel(actual), expected.ravel(), rtol=2e-6, atol=1e-5)

    found = vision.extrema(image, device)
    if image.ndim == 2:
        assert found == cv2.minMaxLoc(image.copy())
    else:
        planes = [cv2.minMaxLoc(plane) for plane in cv2.split(image.copy())]
        for actual, expected in zip(found, zip(*planes, strict=True), strict=True):
            np.testing.assert_array_equal(actual, expected)


@each_image
@each_border
@each_device
def test_pyramids(image, border, device):
    pyramid = vision.gaussian_pyramid(image, 4, border, device, value=VALUE)
    assert len(pyramid) == 4
    assert pyramid[0] is image
    for level, half in pairwise(pyramid):
        expected = cv2.pyrDown(padded(level, border, 2, 2))[1:-1, 1:-1]
        assert_near(half, expected, 0 if image.dtype == np.uint8 else 1e-4)


def texture():
    return cv2.normalize(
        cv2.GaussianBlur(noise(200, 300, dtype=np.float32), (0, 0), 2),
        None,
        0,
        255,
        cv2.NORM_MINMAX,
    )


def photo():
    return pytest.importorskip("skimage.data").camera()


def shifted(image, dx, dy):
    """By the shift theorem, so that no interpolation is taken for the truth."""
    v, u = np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij")
    moved = np.fft.ifft2(np.fft.fft2(image) * np.exp(-2j * np.pi * (u * dx + v * dy))).real
    return moved.round().clip(0, 255).astype(np.uint8)


@each_device
@pytest.mark.parametrize("scene", [texture, photo])
@pytest.mark.parametrize("shift", [(0.3, -0.45), (-7.6, 5.25)])
def test_optical_flow_recovers_a_shift(device, scene, shift):
    previous, following = shifted(scene(), 0, 0), shifted(scene(), *shift)
    points = cv2.goodFeaturesToTrack(previous[30:-30, 30:-30], 100, 0.01, 8).reshape(-1, 2) + 30
    ends = vision.optical_flow(previous, following, points, device)
    assert np.percentile(np.hypot(*(ends - points - shift).T), 95) < 0.1
    assert_near(
        ends, cv2.calcOpticalFlowPyrLK(previous, following, points, None)[0].reshape(-1, 2), 0.02
    )

    frames = [
        np.dstack([frame] * 3).astype(np.float32)[:, ::-1] / 255 for frame in (previous, following)
    ]
    mirror = np.array([previous.shape[1] - 1, 0]), np.array([-1, 1])
    colour = vision.optical_flow(*frames, mirror[0] + mirror[1] * points, device)
    np.testing.assert_allclose(mirror[0] + mirror[1] * colour, ends, atol=0.02)


@each_device
@pytest.mark.parametrize("name", ["1x1", "column", "odd", "colour", "region", "strided"])
@pytest.mark.parametrize("resized", [(9, 14), (50, 151)])
def test_preprocessing_resizes_as_opencv_or_pillow(device, name, resized):
    image = IMAGES[f"{name}-uint8"]
    planes = cv2.split(image.astype(np.float32, order="C"))
    for interpolation, antialias, flag in [
        ("linear", False, cv2.INTER_LINEAR),
        ("cubic", False, cv2.INTER_CUBIC),
        ("linear", True, Image.Resampling.BILINEAR),
        ("cubic", True, Image.Resampling.BICUBIC),
    ]:
        expected = [
            Image.fromarray(plane).resize(resized[::-1], flag)
            if antialias
            else cv2.resize(plane, resized[::-1], interpolation=flag)
            for plane in planes
        ]
        crop = np.stack(expected)[None, :, 1:-2, 3:-3].clip(0, 255) / 255
        actual = vision.preprocess(
            image,
            crop.shape[2:],
            device,
            resized=resized,
            interpolation=interpolation,
            antialias=antialias,
        )
        assert_near(actual, crop, 2e-5)


@each_device
def test_preprocessing_orders_and_normalises_channels(device):
    bgra = noise(6, 9, 4)
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    settings = {"interpolation": "nearest", "channels": (2, 1, 0), "channels_last": True}
    actual = vision.preprocess(bgra, (2, 3), device, mean=mean, deviation=deviation, **settings)
    rgb = bgra[None, 1::3, 1::3, 2::-1] / 255
    assert_near(actual, ((rgb - mean) / deviation).astype(np.float32), 1e-6)
    grey = cv2.cvtColor(bgra.astype(np.float32) / 255, cv2.COLOR_BGRA2GRAY)
    assert_near(
        vision.preprocess(bgra, (6, 9), device, grey=True, **settings)[0, ..., 0], grey, 1e-6
    )


@each_device
@pytest.mark.parametrize(
    ("format", "shape", "code"),
    [
        ("nv12", (36, 70), cv2.COLOR_YUV2RGB_NV12),
        ("nv21", (36, 70), cv2.COLOR_YUV2RGB_NV21),
        ("yuyv", (23, 70, 2), cv2.COLOR_YUV2RGB_YUYV),
    ],
)
def test_a_camera_frame_stands_for_the_image_that_opencv_decodes(device, format, shape, code):
    frame = noise(*shape)
    rgb = cv2.cvtColor(frame, code)
    whole = vision.preprocess(frame, rgb.shape[:2], device, format=format, channels_last=True)
    decoded = np.rint(whole[0] * 255).astype(np.uint8)
    assert_near(decoded, rgb, 1)
    settings = {"resized": (11, 29), "antialias": True, "channels": (2, 1, 0), "mean": 0.4}
    actual = vision.preprocess(frame, 9, device, format=format, **settings)
    assert_near(actual, vision.preprocess(decoded, 9, device, **settings), 1e-6)


@each_device
def test_the_planes_of_a_frame_may_lie_apart_and_be_cropped(device):
    frame = upload(noise(36, 70), device)
    luma, chroma = frame[:24], upload(frame.numpy()[24:].reshape(12, 35, 2), device)
    whole = vision.preprocess(frame, (24, 70), format="nv12").numpy()
    crop = vision.preprocess(luma[2:10, 4:], (8, 66), format="nv12", chroma=chroma[1:5, 2:])
    assert_identical(crop.numpy(), whole[..., 2:10, 4:])


@each_device
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)]
)
def test_each_encoding_gives_back_the_colours(device, full_range, matrix, red, blue):
    rgb = noise(200, 3) / 255
    y = rgb @ (red, 1 - red - blue, blue)
    u, v = (rgb[:, 2] - y) / (2 - 2 * blue), (rgb[:, 0] - y) / (2 - 2 * red)
    y, span = (255 * y, 255) if full_range else (16 + 219 * y, 224)
    frame = np.rint([y, 128 + span * u, y, 128 + span * v]).astype(np.uint8).T.reshape(-1, 2, 2)
    settings = {"format": "yuyv", "matrix": matrix, "full_range": full_range}
    actual = vision.preprocess(frame, (200, 2), device, **settings)[0, :, :, 0].T
    # Rounding Y and U moves blue by up to 1.64 steps, and it is then rounded itself.
    assert np.abs(actual - rgb).max() < 2.01 / 255


@each_device
@each_image
def test_all_places_of_the_extrema_are_listed_and_counted(device, image):
    coarse = image // 32
    planes = np.atleast_3d(coarse).transpose(2, 0, 1)
    for most in None, 0, 3, 2**40:
        found = vision.extrema_locations(coarse, device, most=most)
        by_channel = [found] if image.ndim == 2 else zip(*found, strict=True)
        for plane, (*counts, lowest, highest) in zip(planes, by_channel, strict=True):
            places = [np.argwhere(plane == value)[:, ::-1] for value in (plane.min(), plane.max())]
            assert counts == [len(each) for each in places]
            assert_identical(lowest, places[0][:most])
            assert_identical(highest, places[1][:most])


CALLS = {
    "warp": lambda image: vision.warp_affine(image, AFFINE),
    "median": vision.median3x3,
    "phase": lambda image: vision.phase(*vision.sobel(image)),
    "pyramid": lambda image: vision.gaussian_pyramid(image, 3)[-1],
    "flow": lambda image: vision.optical_flow(image, image, [(9, 8)]),
    "preprocess": lambda image: vision.preprocess(image, 8),
}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_device_tensors_stay_on_their_device(device, call):
    image = noise(20, 31, 3)
    result = call(upload(image, device)[1:, ::-1])
    assert isinstance(result, DeviceTensor)
    assert_near(result.numpy(), call(image[1:, ::-1]), 2e-6)
    assert vision.extrema(upload(image[..., 0], device)) == vision.extrema(image[..., 0])


@each_device
@pytest.mark.parametrize("shape", [(0, 5), (4, 0, 3), (4, 5, 0)])
def test_an_empty_image_gives_an_empty_result(device, shape):
    for empty in np.zeros(shape, np.uint8), upload(np.zeros(shape, np.uint8), device):
        for name in ("warp", "median", "phase"):
            assert CALLS[name](empty).shape == shape
        assert 0 in CALLS["pyramid"](empty).shape
        assert vision.optical_flow(empty, empty, []).shape == (0, 2)


GREY = noise(4, 5)
REFUSALS = {
    "takes uint8 or float32, not float64": lambda: vision.median3x3(GREY / 2),
    "must be [H,W] or [H,W,C]": lambda: vision.sobel(GREY[0]),
    "choose from replicate, constant": lambda: vision.median3x3(GREY, "reflect"),
    "from 0 to 255, not 0.5": lambda: vision.median3x3(GREY, "constant", value=0.5),
    "is singular": lambda: vision.warp_affine(GREY, [[1, 2, 0], [2, 4, 0]]),
    "matrix is singular": lambda: vision.warp_affine(GREY, [[0.1, 0.3, 0], [0.3, 0.9, 0]]),
    "cannot be inverted": lambda: vision.warp_perspective(
        GREY, np.arange(1, 10).reshape(3, 3) / 10
    ),
    "must be an array": lambda: vision.gaussian_pyramid("x", 1),
    "must be finite": lambda: vision.warp_affine(GREY, AFFINE * np.nan),
    "must be 3 x 3": lambda: vision.warp_perspective(GREY, AFFINE),
    "array of numbers": lambda: vision.warp_affine(GREY, [[1, 2, 3], [1]]),
    "nearest or linear": lambda: vision.warp_affine(GREY, AFFINE, interpolation="cubic"),
    "the size is -1 x -1": lambda: vision.warp_affine(GREY, AFFINE, -1),
    "[0,5] has no pixels": lambda: vision.warp_affine(GREY[:0], AFFINE, 3),
    "[4,0] has no pixels": lambda: vision.extrema(GREY[:, :0]),
    "no cell set": lambda: vision.nonlinear_filter(GREY, "min", mask=[[0]]),
    "is 1 x 0": lambda: vision.nonlinear_filter(GREY, "min", mask=[[]]),
    "must be odd": lambda: vision.nonlinear_filter(GREY, "min", 4, "disk"),
    "from 1 to 255": lambda: vision.nonlinear_filter(GREY, "min", 2**40),
    "takes int16 or float32": lambda: vision.magnitude(GREY, GREY),
    "levels must be from 1": lambda: vision.gaussian_pyramid(GREY, 0),
    "second image must have the shape": lambda: vision.optical_flow(GREY, GREY.T, [(1, 1)]),
    "must be float32[N,2]": lambda: vision.optical_flow(GREY, GREY, [1, 1]),
    "window must be odd": lambda: vision.optical_flow(GREY, GREY, [(1, 1)], window=4),
    "at least 0, not nan": lambda: vision.optical_flow(GREY, GREY, [(1, 1)], epsilon=np.nan),
    "cannot crop": lambda: vision.preprocess(GREY, 4, resized=3),
    "has no channel 2": lambda: vision.preprocess(GREY, 4, channels=(2, 1, 0)),
    "made of 3 channels": lambda: vision.preprocess(GREY, 4, grey=True),
    "cannot list -1": lambda: vision.extrema_locations(GREY, most=-1),
    "[H*3/2,W] with an even H and W, not [4,5]": lambda: vision.preprocess(GREY, 4, format="nv12"),
    "[H,W,2] with an even W": lambda: vision.preprocess(noise(4, 5, 2), 4, format="yuyv"),
    "chroma must have the shape [2,2,2]": lambda: vision.preprocess(
        GREY[:, :4], 4, format="nv21", chroma=GREY
    ),
    "takes 1 input, not 2": lambda: vision.preprocess(GREY, 4, chroma=GREY),
    "choose from interleaved, nv12": lambda: vision.preprocess(GREY, 4, format="i420"),
    "must not be 0": lambda: vision.preprocess(GREY, 4, deviation=0),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_arguments_are_refused_with_the_cause(cause):
    with pytest.raises(tilewise.Error) as raised:
        REFUSALS[cause]()
    assert cause in str(raised.value)


def test_the_example_tracks_points_and_draws_them(tmp_path):
    files = [tmp_path / name for name in ("previous.png", "next.png", "tracks.png")]
    Image.fromarray(shifted(texture(), 0, 0)).save(files[0])
    Image.fromarray(shifted(texture(), 6.5, -3.2)).save(files[1])
    example = Path(__file__).resolve().parents[3] / "examples" / "track_points.py"
    printed = subprocess.check_output([sys.executable, example, *files], text=True)
    assert "median of (6.5, -3.2)" in printed
    picture = np.asarray(Image.open(files[2]))
    assert picture.shape == (200, 300, 3)
    assert (picture[..., 0] != picture[..., 1]).any()
