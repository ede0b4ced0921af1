"""Reads a directory of numbered images: 8-bit colour, 16-bit depth, or both."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps

from smadbench.errors import InputError, format_list
from smadbench.frames import Footage, Image, Stream, TimedImage, check_image_size, convert_depth_to_metres
from smadbench.io.files import read_json
from smadbench.io.recording import ReadOptions, Recording
from smadbench.io.timing import Clock, resolve_clock
from smadbench.io.units import parse_unit_setting
from smadbench.numerics.arrays import Floats
from smadbench.registry.builtin import list_images
from smadbench.vision.camera import Camera

MIN_TIMESTAMP_STEP = 10  # numbers that increase by less are frame numbers
_NUMBERED_STEM = re.compile(r"(?P<prefix>.*?)(?P<number>\d+(?:\.\d+)?)(?P<suffix>\D*)")
_INTRINSICS_NAME = re.compile(r"(camera|.*intrinsics?)\.json", re.IGNORECASE)
_KIND_KEYWORDS = {"depth": "depth", "colour": "colou?r|rgb"}  # select one of several sequences by its path
_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "PPM", "BMP")
# What Pillow raises for a corrupt image or corrupt EXIF data.
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, TypeError, Pillow.DecompressionBombError)


class _Intrinsics(msgspec.Struct):
    """Pinhole camera intrinsics in Open3D's JSON format."""

    width: int
    height: int
    intrinsic_matrix: tuple[float, float, float, float, float, float, float, float, float]  # column-major


@dataclass(frozen=True)
class _ImageSequence:
    """The images whose paths differ only in a number."""

    pattern: str  # the relative path, with * for the number
    paths: dict[float, Path]  # by increasing number
    kind: str  # "colour" or "depth"
    size: tuple[int, int]  # width and height, in the EXIF orientation


def _is_depth_image(image: Pillow.Image) -> bool:
    return image.mode.startswith("I")


@contextmanager
def _open_image(file: Path | IO[bytes]) -> Iterator[Pillow.Image]:
    """Open an image lazily, and convert Pillow's errors in the block to an ``OSError`` with a message for users."""
    try:
        with Pillow.open(file, formats=_PILLOW_FORMATS) as image:
            yield image
    except InputError:
        raise
    except _DECODING_ERRORS as error:
        raise OSError(getattr(error, "strerror", None) or "the image is corrupt or too large") from error


def decode_image(file: Path | IO[bytes], size: tuple[int, int], *, depth: bool = False) -> Image:
    """Decode an image in its EXIF orientation.

    Parameters
    ----------
    file
        A PNG, JPEG, TIFF, PPM or BMP image.
    size
        The expected width and height in pixels.
    depth
        Whether to expect a depth image.

    Returns
    -------
    ndarray
        RGB bytes of shape (height, width, 3), or the stored depth values of shape (height, width).

    Raises
    ------
    OSError
        If the image is corrupt, or has another size or kind.
    """
    with _open_image(file) as image:
        if sorted(image.size) == sorted(size):  # an image of any other size is never decompressed
            ImageOps.exif_transpose(image, in_place=True)
        if image.size == size and (not depth or _is_depth_image(image)):
            return np.asarray(image if depth else image.convert("RGB"))
    if image.size != size:
        raise OSError(f"expected {size[0]} × {size[1]} pixels, got {image.width} × {image.height}")
    raise OSError(f"expected 16-bit depth, got the mode {image.mode}")


def _build_unreadable_error(path: Path, error: OSError) -> InputError:
    return InputError(f"{path.parent.name}/{path.name} cannot be read ({error}); remove or replace it")


def _read_images(
    paths: Sequence[Path], times: Floats, size: tuple[int, int], depth_unit_m: float | None, start_index: int
) -> Iterator[TimedImage]:
    """Yield each image with its time. ``depth_unit_m`` is None for colour images."""
    for time, path in zip(times[start_index:], paths[start_index:]):
        try:
            image = decode_image(path, size, depth=bool(depth_unit_m))
        except OSError as error:
            raise _build_unreadable_error(path, error) from None
        yield float(time), convert_depth_to_metres(image, depth_unit_m) if depth_unit_m else image


def _read_kind_and_size(directory: Path, path: Path) -> tuple[str, tuple[int, int]]:
    try:
        with _open_image(path) as image:
            check_image_size(directory, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
            return "depth" if _is_depth_image(image) else "colour", image.size
    except OSError as error:
        raise _build_unreadable_error(path, error) from None


def _list_sequences(directory: Path) -> list[_ImageSequence]:
    paths_by_pattern: dict[str, dict[float, Path]] = {}
    for path in list_images(directory):
        match = _NUMBERED_STEM.fullmatch(path.stem)
        if match:
            pattern = path.with_name(f"{match['prefix']}*{match['suffix']}{path.suffix}").relative_to(directory)
            paths_by_pattern.setdefault(pattern.as_posix().lower(), {})[float(match["number"])] = path
    return [
        _ImageSequence(pattern, dict(sorted(paths.items())), *_read_kind_and_size(directory, paths[min(paths)]))
        for pattern, paths in paths_by_pattern.items()
    ]


def _select_sequences(directory: Path) -> list[_ImageSequence]:
    """Return at most one colour and one depth sequence; raise ``InputError`` if the choice is ambiguous."""
    sequences_by_kind: dict[str, list[_ImageSequence]] = {}
    for sequence in _list_sequences(directory):
        sequences_by_kind.setdefault(sequence.kind, []).append(sequence)
    selected = []
    for kind, sequences in sequences_by_kind.items():
        labelled = [sequence for sequence in sequences if re.search(_KIND_KEYWORDS[kind], sequence.pattern)]
        candidates = labelled or sequences
        if len(candidates) > 1:
            patterns = format_list((sequence.pattern for sequence in candidates), 3)
            raise InputError(f"{directory.name} mixes recordings ({patterns}); move each to a separate directory")
        selected.append(candidates[0])
    return selected


def _read_camera(directory: Path, size: tuple[int, int]) -> Camera | None:
    """Read the directory's intrinsics, if it has any, and scale them to images of ``size``."""
    path = next((path for path in sorted(directory.iterdir()) if _INTRINSICS_NAME.fullmatch(path.name)), None)
    if path is None:
        return None
    intrinsics = read_json(path, _Intrinsics)
    width, height = size
    if min(intrinsics.width, intrinsics.height) <= 0:
        raise InputError(
            f"{path.name}: expected a positive width and height, got {intrinsics.width} × {intrinsics.height}"
        )
    if (intrinsics.width - intrinsics.height) * (width - height) < 0:  # one is portrait, the other landscape
        raise InputError(
            f"{path.name} is for images of {intrinsics.width} × {intrinsics.height}, but in their EXIF orientation "
            f"they are {width} × {height}; give the intrinsics of the upright images"
        )
    fx, _, _, _, fy, _, cx, cy, _ = intrinsics.intrinsic_matrix
    if not min(fx, fy, cx, cy) > 0:
        raise InputError(f"{path.name}: give intrinsic_matrix column by column: fx, 0, 0, 0, fy, 0, cx, cy, 1")
    x_scale = width / intrinsics.width
    y_scale = height / intrinsics.height
    # Pixel centres have integer coordinates, so the image's corner is at -0.5.
    return Camera((fx * x_scale, fy * y_scale), ((cx + 0.5) * x_scale - 0.5, (cy + 0.5) * y_scale - 0.5))


def _build_timing(sequence: _ImageSequence) -> Recording:
    """Return a recording without points, whose timestamps or frame numbers are the numbers of the images."""
    numbers = np.array(list(sequence.paths))
    no_points = np.empty((len(numbers), 0, 3))
    has_decimals = (numbers % 1).any()
    if has_decimals or (len(numbers) > 1 and np.median(np.diff(numbers)) >= MIN_TIMESTAMP_STEP):
        return Recording(no_points, times=numbers)
    return Recording(no_points, frames=numbers)


def read(directory: Path, options: ReadOptions) -> Footage:
    """Open a directory of numbered images.

    Parameters
    ----------
    directory
        Contains a colour sequence, a depth sequence, or both. The number in an image's name is its timestamp if it
        has decimals or increases by ``MIN_TIMESTAMP_STEP`` or more, and otherwise its frame number.
    options
        ``rate`` and ``time_unit`` set the clock; ``unit`` is that of the depth values, by default millimetres.
    """
    streams = {}
    notes: list[str] = []
    clock: Clock = "file"
    for sequence in _select_sequences(directory):
        timing = _build_timing(sequence)
        times, clock = resolve_clock(directory.name, timing, options, None)
        notes += timing.notes
        depth_unit_m = None
        if sequence.kind == "depth":
            _, depth_unit_m = parse_unit_setting(options.unit or "mm")
            if not options.unit:
                notes.append("depth is assumed to be in millimetres; otherwise give its --unit")
        read_images = partial(_read_images, list(sequence.paths.values()), times, sequence.size, depth_unit_m)
        streams[sequence.kind] = Stream(times, sequence.size, read_images, _read_camera(directory, sequence.size))
    if streams.keys() == {"colour", "depth"}:
        notes.append("depth is assumed to be registered to colour")
    return Footage(directory, streams.get("colour"), streams.get("depth"), clock, tuple(dict.fromkeys(notes)))
