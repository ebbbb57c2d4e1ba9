"""The entry point for every type of sketch source."""

import io
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from sketch2symm.runtime.errors import OptionError, SketchError, format_single_line
from sketch2symm.runtime.sketch.colors import extract_color_image
from sketch2symm.runtime.sketch.decode import (
    MAX_STREAM_BYTES,
    apply_exif_orientation,
    check_size,
    decode_image,
    ensure_seekable,
    has_several_frames,
    open_image,
)
from sketch2symm.runtime.sketch.documents import MAX_PDF_BYTES, MAX_SVG_BYTES, detect_pdf_ink, detect_svg_ink
from sketch2symm.runtime.sketch.ink.detect import (
    Ink,
    append_doubt,
    create_transform,
    detect_image_ink,
    detect_stroke_ink,
)
from sketch2symm.runtime.sketch.normalize import normalize_sketch
from sketch2symm.runtime.sketch.pixels import convert_array, convert_tensor
from sketch2symm.runtime.sketch.strokes import parse_strokes

SketchSource = str | os.PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray | Iterable[Any]

_JSON_PREFIX = re.compile(rb'(\xff\xfe|\xfe\xff)?\s*(\[|\{\s*["}])')  # Also matches UTF-16 without its zero bytes.
_MIN_DRAFT_SIZE = 900  # Pixels along the longer side, for the first decode of a large JPEG.
_SEVERAL_FRAMES_MESSAGE = "the image has several frames or pages, and only the first was read; save each one alone"


@dataclass(frozen=True)
class Sketch:
    """A preprocessed sketch, and its position in the source."""

    pixels: np.ndarray  # uint8 (size, size), ink 255 on 0.
    to_picture: np.ndarray  # (3, 3), from (u, v, 1) in the square, -1 to 1 with v down, to the source's (x, y, 1).
    doubt: str | None  # A one-line message if the source is ambiguous.
    color_image: np.ndarray | None = None  # uint8 RGBA: the source in the square. None if it has no color.


def read_sketch(source: SketchSource, size: int, rotate: float = 0, *, name: str | None = None) -> Sketch:
    """Read `source` as a `size` x `size` model input, rotated clockwise by `rotate` degrees.

    Raises SketchError, whose message starts with `name`, or with the file name if `name` is None.
    """
    return create_sketch(read_named_source(source, name), size, rotate)


def create_sketch(ink: Ink, size: int, rotate: float) -> Sketch:
    """Normalize `ink` to a `size` x `size` model input, rotated clockwise by `rotate` degrees."""
    if not math.isfinite(rotate):
        raise OptionError(f"rotate must be a number of degrees, not {rotate}")
    ink = _rotate_ink(ink, rotate % 360)
    pixels, (left, top, side) = normalize_sketch(ink.mask, size)
    square_to_mask = create_transform(left + side / 2, top + side / 2, side / 2)
    to_picture = ink.to_picture @ square_to_mask
    return Sketch(pixels, to_picture, ink.doubt, extract_color_image(ink.color_source, to_picture))


def load_sketch(source: SketchSource, size: int, *, name: str | None = None) -> np.ndarray:
    """Return the pixels of `read_sketch(source, size, name=name)`: uint8 (`size`, `size`), ink 255 on 0."""
    return normalize_sketch(read_named_source(source, name).mask, size)[0]


def load_ink(source: SketchSource, *, name: str | None = None) -> np.ndarray:
    """Read `source` as bool (H, W) ink, before normalization. A large image is downscaled or cropped.

    Raises SketchError, whose message starts with `name`, or with the file name if `name` is None.
    """
    return read_named_source(source, name).mask


def read_named_source(source: SketchSource, name: str | None) -> Ink:
    """Detect the ink in `source`. Raises each failure as a SketchError prefixed with `name` or the source's name."""
    try:
        return _read_source(source)
    except SketchError as error:
        raise SketchError(f"{name or _describe_source(source)}: {error}") from error.__cause__
    except OSError as error:
        raise SketchError(f"{name or _describe_source(source)}: cannot read it: {error.strerror or error}") from error
    except MemoryError as error:
        message = "not enough memory to decode the image; scale it down"
        raise SketchError(f"{name or _describe_source(source)}: {message}") from error


def _read_source(source: Any) -> Ink:
    """Detect the ink in `source`, dispatching on its Python type."""
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        if "\0" in path:
            raise SketchError("the path contains a null character; pass a file's content as bytes")
        with Path(path).open("rb") as file:
            return _read_stream(file)
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_stream(io.BytesIO(source))
    if isinstance(source, Image.Image):
        check_size(*source.size)
        return detect_image_ink(apply_exif_orientation(decode_image(source)))
    if hasattr(source, "read"):
        return _read_stream(source)
    if hasattr(source, "__array__"):
        try:
            array = np.asarray(convert_tensor(source))
        except (RuntimeError, TypeError, ValueError) as error:
            raise SketchError(f"the source cannot be read as a NumPy array ({format_single_line(error)})") from error
        if not _is_stroke_array(array):
            return detect_image_ink(convert_array(array))
        source = np.atleast_1d(array) if array.ndim != 2 else [array]
    if isinstance(source, Iterable) and not isinstance(source, Mapping):
        return detect_stroke_ink(source)
    raise SketchError("the source is not a sketch; pass a path, bytes, a file object, a PIL image, an array or strokes")


def _is_stroke_array(array: np.ndarray) -> bool:
    """Return whether `array` contains strokes, as opposed to an image.

    (strokes, points, 2) is also the shape of a gray and alpha image, in which most pixels equal their neighbors.
    """
    if array.dtype == object or array.shape[-1:] != (2,):
        return array.dtype == object
    if array.ndim != 3 or array.dtype in (np.uint8, bool):
        return array.ndim < 3
    alpha = array[..., 1]
    if min(alpha.shape) < 16:
        return True
    # Strokes padded to one length repeat values along a row, but not from one row to the next.
    repeated_row_fraction = (alpha[1:] == alpha[:-1]).mean()
    constant_column_fraction = (alpha[:, 0] == alpha[0, 0]).mean()
    return min(repeated_row_fraction, constant_column_fraction) < 0.5


def _read_stream(stream: IO[bytes]) -> Ink:
    """Detect the ink in the binary `stream`, dispatching on its first bytes."""
    if getattr(stream, "closed", False):
        raise SketchError("the file is already closed")
    stream = ensure_seekable(stream)
    stream.seek(0)
    header = stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
    stream.seek(0)
    if _JSON_PREFIX.match(header.replace(b"\0", b"")):
        return detect_stroke_ink(parse_strokes(stream.read(MAX_STREAM_BYTES)))
    if header.startswith(b"<"):
        return detect_svg_ink(stream.read(MAX_SVG_BYTES + 1))
    if header.startswith(b"%PDF-"):
        return detect_pdf_ink(stream.read(MAX_PDF_BYTES + 1))
    return _read_raster_image(stream)


def _read_raster_image(stream: IO[bytes]) -> Ink:
    """Detect the ink in the image file `stream`. A large JPEG is first decoded at a reduced scale."""

    def reload_image(min_size: int) -> Image.Image:
        """Decode the image again, with its longer side at least `min_size` pixels."""
        return apply_exif_orientation(decode_image(open_image(stream), min_size))

    image = open_image(stream)
    full_size = max(image.size)
    doubt = _SEVERAL_FRAMES_MESSAGE if has_several_frames(image) else None
    image = apply_exif_orientation(decode_image(image, _MIN_DRAFT_SIZE))
    try:
        ink = detect_image_ink(image, full_size, reload_image if max(image.size) != full_size else None)
    except SketchError as error:
        raise append_doubt(error, doubt) from error.__cause__
    return ink.add_source_doubt(doubt)


def _rotate_ink(ink: Ink, degrees: float) -> Ink:
    """Rotate `ink` clockwise by `degrees`, and update its transform."""
    if not degrees:
        return ink
    image = Image.fromarray(ink.mask * np.uint8(255))
    rotated = image.rotate(-degrees, Image.Resampling.BILINEAR, expand=True)
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    inverse_rotation = np.array([[cosine, sine, image.width / 2], [-sine, cosine, image.height / 2], [0, 0, 1]])
    to_picture = ink.to_picture @ inverse_rotation @ create_transform(-rotated.width / 2, -rotated.height / 2)
    # The threshold is under one quarter, so that one-pixel strokes stay connected.
    return Ink(np.asarray(rotated) > 60, to_picture, ink.doubt, ink.color_source)


def _describe_source(source: Any) -> str:
    """Return a one-line name of `source` for error messages: its path if it has one, or else its type."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fsdecode(source) if is_path else getattr(source, "filename", None) or getattr(source, "name", None)
    if not name or not isinstance(name, str):
        return "the strokes" if isinstance(source, list | tuple) else f"the sketch ({type(source).__name__})"
    # A caller may have passed a file's content as its path.
    if len(name) > 400:
        name = f"{name[:60]}...{name[-60:]}"
    return name if name.isprintable() else ascii(name)
