"""The PDF renderer that sandbox_worker.py runs."""

import io
import sys


def render_png(content: bytes, size: int, max_pixels: int) -> tuple[bytes, str]:
    """Render the first page of the PDF `content` as a PNG with a longer side of `size`.

    Also returns a warning if there are more pages, or else an empty string. Rejects a page whose images have more
    than `max_pixels` in total.
    """
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            sys.exit("the PDF is protected by a password; save a copy without one")
        raise
    page = document[0]
    images = page.get_objects(filter=[pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    if sum(width * height for width, height in (image.get_px_size() for image in images)) > max_pixels:
        sys.exit(f"the images in the PDF are past the limit of {max_pixels // 10**6} megapixels")
    # The renderer rounds the size up, so half a pixel less gives exactly `size`.
    bitmap = page.render(scale=(size - 0.5) / max(page.get_size()))
    file = io.BytesIO()
    bitmap.to_pil().save(file, "PNG", compress_level=0)
    if len(document) == 1:
        return file.getvalue(), ""
    return file.getvalue(), f"the PDF has {len(document)} pages, and only the first was read; save each page alone"
