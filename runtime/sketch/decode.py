"""Image decoding with Pillow. The format is detected from the content, with an allowlist and a size limit."""

import importlib
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import ModuleType
from typing import IO

from PIL import Image, UnidentifiedImageError

from sketch2symm.runtime.errors import SketchError, format_single_line

MAX_PIXELS = 120_000_000
MAX_STREAM_BYTES = 512 << 20  # For pipes, which are buffered in memory.
_SUFFIXES = ".png .apng .jpg .jpeg .jpe .jfif .webp .tif .tiff .bmp .gif .heic .heif .avif .svg .pdf .json"
SUFFIXES = frozenset(_SUFFIXES.split())

_SIZE_LIMIT_MESSAGE = f"past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
_WARNING_FILTER_LOCK = threading.Lock()  # Warning filters are global, so two threads must not swap them at once.
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_EXIF_ORIENTATION_TAG = 0x0112
_TRANSPOSE_BY_ORIENTATION = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # Values of `Image.Transpose`.


def ensure_seekable(stream: IO[bytes]) -> IO[bytes]:
    """Return `stream` if it is seekable, or else an in-memory copy of at most `MAX_STREAM_BYTES`."""
    if isinstance(stream, io.TextIOBase):
        raise SketchError("the file was opened as text; open it in binary mode ('rb'), or pass sys.stdin.buffer")
    if hasattr(stream, "seekable") and stream.seekable():
        return stream
    buffer = io.BytesIO()
    while True:
        chunk = stream.read(1 << 20)
        if not chunk:
            return buffer
        buffer.write(chunk)
        if buffer.tell() > MAX_STREAM_BYTES:
            raise SketchError(f"the stream is longer than {MAX_STREAM_BYTES >> 20} MB; pass it as a file")


def open_image(stream: IO[bytes]) -> Image.Image:
    """Parse the image header in `stream`, and check the size before any pixel is decoded."""
    stream.seek(0)
    header = stream.read(256)
    if not header:
        raise SketchError("the file has 0 bytes: it is empty")
    with _translate_decoder_errors():
        image = _open_by_content(stream, header)
    check_size(*image.size)
    return image


def decode_image(image: Image.Image, min_size: int = 0) -> Image.Image:
    """Decode the opened `image` in place, and return it.

    If `min_size` is not 0, a JPEG is decoded at a reduced scale, which is much faster, with its longer side at least
    `min_size` pixels.
    """
    exceeds_pillow_limit = image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
    reduction = max(image.size) // min_size if min_size else 1
    with _translate_decoder_errors(), _suppress_size_warning() if exceeds_pillow_limit else nullcontext():
        if reduction > 1:
            image.draft(None, (max(image.width // reduction, 1), max(image.height // reduction, 1)))
        image.load()
    return image


def has_several_frames(image: Image.Image) -> bool:
    """Return whether the opened `image` is an animation, or has several pages."""
    if image.format in ("MPO", "HEIF"):  # A camera's other frames are depth maps, gain maps or a burst of one scene.
        return False
    with _translate_decoder_errors():
        return bool(getattr(image, "is_animated", False))


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Return the decoded `image` transposed according to its EXIF orientation tag."""
    if image.format == "PNG" and not image.info:  # Pillow stores a PNG's EXIF and XMP chunks there.
        return image
    try:
        transpose = _TRANSPOSE_BY_ORIENTATION.get(image.getexif().get(_EXIF_ORIENTATION_TAG, 1))
    except Exception:  # Image viewers also ignore corrupt metadata.
        transpose = None
    return image if transpose is None else image.transpose(Image.Transpose(transpose))


def check_size(width: int, height: int) -> None:
    """Raise SketchError if `width` x `height` is 0 or over `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise SketchError(f"the image is {width} x {height}, {_SIZE_LIMIT_MESSAGE}")
    if not width * height:
        raise SketchError(f"the image is {width} x {height} pixels: it is empty")


def import_extra(module_name: str, format_name: str) -> ModuleType:
    """Import `module_name` from the `formats` extra, or raise a SketchError that says `format_name` requires it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise SketchError(f"reading {format_name} needs an extra: pip install 'sketch2symm[formats]'") from error


def _open_by_content(stream: IO[bytes], header: bytes) -> Image.Image:
    """Open `stream`, whose first bytes are `header`, with an allowed Pillow decoder or the HEIC plugin."""
    with suppress(UnidentifiedImageError), _suppress_size_warning():
        return Image.open(stream, formats=_PILLOW_FORMATS)
    if header[4:8] == b"ftyp" and header[8:12] in _HEIC_BRANDS:
        stream.seek(0)
        return import_extra("pillow_heif", "HEIC").HeifImageFile(stream)
    raise SketchError(
        "unsupported format: it is not an image (PNG, JPEG, WebP, TIFF, BMP, GIF, AVIF, HEIC, SVG or PDF), "
        "nor strokes as JSON"
    )


@contextmanager
def _suppress_size_warning() -> Iterator[None]:
    """Suppress Pillow's decompression-bomb warning, whose threshold of 89 megapixels phone cameras exceed."""
    with _WARNING_FILTER_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        yield


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    """Convert any exception from a decoder, except MemoryError, to a SketchError."""
    try:
        yield
    except (SketchError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise SketchError(f"the image is {_SIZE_LIMIT_MESSAGE}") from error
    except Exception as error:  # Decoders report corrupt data with nearly every built-in exception type.
        cause = format_single_line(error) or type(error).__name__
        raise SketchError(f"the image is truncated or damaged ({cause}); save or copy it again") from error
