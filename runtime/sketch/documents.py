"""Ink detection in SVG and PDF files, which are rendered at the resolution that the drawing needs."""

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.decode import import_extra
from sketch2symm.runtime.sketch.ink.detect import Ink, append_doubt, detect_image_ink
from sketch2symm.runtime.sketch.sandbox import render_in_subprocess

MAX_SVG_BYTES = 16 << 20
MAX_PDF_BYTES = 256 << 20
_FULL_SIZE = 3072  # Pixels along the longer side, which are also the units of `Ink.to_picture`.


def detect_svg_ink(content: bytes) -> Ink:
    """Detect the drawing in the SVG file `content`."""
    if b"svg" not in content:
        raise SketchError("the markup has no <svg> element: it is not an image")
    if len(content) > MAX_SVG_BYTES:
        raise SketchError(f"the SVG is past the limit of {MAX_SVG_BYTES >> 20} MB; export it as PNG")
    import_extra("resvg_py", "SVG")
    return _detect_rendered_ink("SVG", content, _FULL_SIZE // 3)


def detect_pdf_ink(content: bytes) -> Ink:
    """Detect the drawing on the first page of the PDF file `content`."""
    if len(content) > MAX_PDF_BYTES:
        raise SketchError(f"the PDF is past the limit of {MAX_PDF_BYTES >> 20} MB; export its first page as PNG")
    import_extra("pypdfium2", "PDF")
    return _detect_rendered_ink("PDF", content, _FULL_SIZE // 2)  # Scanned pencil needs more pixels than vectors do.


def _detect_rendered_ink(format_name: str, content: bytes, initial_size: int) -> Ink:
    """Detect the drawing in the `format_name` file `content`, rendered first at `initial_size` pixels."""
    image, warning = render_in_subprocess(format_name, content, initial_size)
    try:
        ink = detect_image_ink(image, _FULL_SIZE, lambda size: render_in_subprocess(format_name, content, size)[0])
    except SketchError as error:
        raise append_doubt(error, warning) from error.__cause__
    return ink.add_source_doubt(warning)
