"""PDF files, and the SVG features that the renderer lacks."""

import sys

import numpy as np
import pytest
from PIL import Image
from support.app_exports import encode_vector_pdf
from support.sketch_checks import assert_reads_as
from support.sketch_forms import DRAWINGS, encode_image, encode_svg, render_clean, render_photo

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch import SUFFIXES, load_sketch

SELECTED_DRAWINGS = ("chair", "car", "display")
NON_SCALING = 'vector-effect="non-scaling-stroke"'
# Each has the side of the view box, the drawing's size in its own units, a path's attributes and the markup around it.
NON_SCALING_FORMS = {
    "meters": (1.2, 1, f'stroke-width="1.5" {NON_SCALING}', "{}"),
    "icon": (24, 20, f'stroke-width="2" stroke-dasharray="6 1" {NON_SCALING}', "{}"),
    "inline style": (1.2, 1, 'style="stroke-width: 2px; vector-effect: non-scaling-stroke;"', "{}"),
    "style sheet": (1.2, 1, 'class="a edge"', "<style>g > .edge {{ vector-effect: non-scaling-stroke }}</style>{}"),
    "transform": (600, 1, NON_SCALING, '<g stroke-width="2" transform="scale(50) matrix(10 0 0 10 0 0)">{}</g>'),
    "use": (600, 1, NON_SCALING, '<defs><g id="a">{}</g></defs><use href="#a" transform="scale(500)"/>'),
    "nested": (600, 1, NON_SCALING, '<svg width="600" height="600" viewBox="0 0 1.2 1.2">{}</svg>'),
}


@pytest.mark.parametrize("name", SELECTED_DRAWINGS)
@pytest.mark.parametrize("form", NON_SCALING_FORMS)
def test_non_scaling_strokes_are_drawn_thin(form, name):
    side, size, attributes, wrapper = NON_SCALING_FORMS[form]
    point_lists = (" ".join(map(str, ((stroke + 0.1) * size).ravel())) for stroke in DRAWINGS[name])
    polylines = "".join(f'<polyline points="{points}" {attributes}/>' for points in point_lists)
    body = f'<g fill="none" stroke="black">{wrapper.format(polylines)}</g>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {side} {side}">{body}</svg>'
    assert_reads_as(svg.encode(), DRAWINGS[name])


@pytest.mark.parametrize(
    "element",
    ['<image width="100" height="100" href="back.png"/>', '<use xlink:href="back.svg#part"/>'],
    ids=["image", "use"],
)
def test_linked_content_is_reported(element):
    assert_reads_as(encode_svg(DRAWINGS["chair"], element), DRAWINGS["chair"], doubt="links to 'back.")
    with pytest.raises(SketchError, match=r"it is blank.*links to 'back\."):
        load_sketch(encode_svg([], element), 128)


def test_hyperlink_is_not_reported():
    assert_reads_as(encode_svg(DRAWINGS["car"], '<a href="notes.html"/>'), DRAWINGS["car"])


PDF_FORMS = {
    "scan": lambda drawing: encode_image(render_photo(drawing, (1240, 1754), width=3, shadow=None), "PDF"),
    "1-bit scan": lambda drawing: encode_image(render_clean(drawing, size=(1240, 1754)).convert("1"), "PDF"),
    "small drawing": lambda drawing: encode_image(
        render_clean(drawing, size=(2480, 3508), width=2, fill_fraction=0.08, supersampling=1), "PDF"
    ),
    "vector": encode_vector_pdf,
}


@pytest.mark.parametrize("name", SELECTED_DRAWINGS)
@pytest.mark.parametrize("form", PDF_FORMS)
def test_first_page_of_pdf_is_read(form, name):
    assert_reads_as(PDF_FORMS[form](DRAWINGS[name]), DRAWINGS[name])


@pytest.mark.parametrize("format_name", ["PDF", "TIFF", "GIF", "PNG", "WEBP"])
def test_unread_pages_and_frames_are_reported(format_name):
    options = {"save_all": True, "append_images": [render_clean(DRAWINGS["bench"])]}
    content = encode_image(render_clean(DRAWINGS["chair"]), format_name, **options)
    assert_reads_as(content, DRAWINGS["chair"], doubt="only the first was read")
    with pytest.raises(SketchError, match=r"it is blank.*only the first was read"):
        load_sketch(encode_image(Image.new("RGB", (512, 512), "white"), format_name, **options), 128)


def test_second_image_of_camera_jpeg_is_not_reported():
    image = render_clean(DRAWINGS["chair"])
    assert_reads_as(encode_image(image, "MPO", save_all=True, append_images=[image.reduce(2)]), DRAWINGS["chair"])


def test_page_rotation_of_pdf_is_applied():
    sideways = [np.stack([stroke[:, 1], 1 - stroke[:, 0]], axis=1) for stroke in DRAWINGS["chair"]]
    pdf = encode_vector_pdf(sideways).replace(b"/MediaBox", b"/Rotate 90 /MediaBox")
    assert_reads_as(pdf, DRAWINGS["chair"])


def test_pdf_files_are_listed_in_directories():
    assert ".pdf" in SUFFIXES


def test_encrypted_pdf_is_rejected_with_cause():
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'01' * 32}> /U <{'02' * 32}> >> /ID [<00> <00>]"
    pdf = encode_vector_pdf(DRAWINGS["chair"]).replace(b"/Root", f"{encryption} /Root".encode())
    with pytest.raises(SketchError, match="protected by a password"):
        load_sketch(pdf, 128)


def test_pdf_with_oversized_image_is_rejected():
    pdf = encode_image(render_clean(DRAWINGS["chair"]), "PDF")
    pdf = pdf.replace(b"/Width 512\n/Height 512", b"/Width 19999/Height 9999")
    with pytest.raises(SketchError, match="120 megapixels"):
        load_sketch(pdf, 128)


def test_pdf_without_extra_error_has_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(SketchError, match=r"reading PDF needs an extra: pip install 'sketch2symm\[formats\]'"):
        load_sketch(encode_vector_pdf(DRAWINGS["chair"]), 128)
