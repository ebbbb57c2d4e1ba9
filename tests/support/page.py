"""User actions on the drawing page, in either browser."""

import io
import json
import struct
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from support.browsers import capture_element, click_element, draw_strokes, wait_until
from support.bundles import publish_tiny_bundle
from support.serving import GatedPipeline, run_server
from support.tools import TESTS_DIRECTORY, require_module

from sketch2symm.runtime import Pipeline

SKETCHES = TESTS_DIRECTORY.parent / "examples" / "sketches"
EXAMPLES = json.loads((TESTS_DIRECTORY.parent / "runtime/server/page/examples.json").read_text())

_INSTRUMENTATION_SCRIPT = """() => {
  const { send } = XMLHttpRequest.prototype;
  Object.assign(window, { inFlight: 0, faults: [] });
  XMLHttpRequest.prototype.send = function (body) {
    inFlight++;
    window.sent = body;
    this.addEventListener("loadend", () => inFlight--);
    send.call(this, body);
  };
  view.addEventListener("drawn", ({ detail }) => (window.solidInView = detail.solid));
  for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
    addEventListener(type, (event) => faults.push(`${event.message ?? event.reason ?? event.blockedURI}`));
  }
}"""
_SELECT_FORMAT_SCRIPT = """(choice) => {
  format.value = choice;
  format.dispatchEvent(new Event("change"));
  return format.value;
}"""
_SEND_FILE_SCRIPT = """([kind, name, type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type }));
  const Event = kind === "drop" ? DragEvent : ClipboardEvent;
  dispatchEvent(new Event(kind, { dataTransfer: data, clipboardData: data }));
}"""


@contextmanager
def serve_tiny_model(directory, settings=None, **model):
    """Serve a tiny `model` from `directory` with `settings`. Yields its `url`, `pipeline` and `gated` pipeline."""
    publish_tiny_bundle(directory, **{"precisions": ("fp32",), "solid": True, **model})
    with Pipeline(directory, backend="cpu", threads=1) as pipeline:
        gated = GatedPipeline(pipeline)
        with run_server(gated, settings) as url:
            try:
                yield SimpleNamespace(url=url, pipeline=pipeline, gated=gated)
            finally:
                gated.gate.set()


def open_page(page, url, size=(1040, 520)):
    """Load `url` in `page` with a viewport of `size` and empty session storage."""
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(f"{url}/page/icon.svg")
    page.evaluate("sessionStorage.clear()")
    page.goto(url)
    wait_until_loaded(page)


def force_webgl(page):
    """Make every document that `page` loads later use WebGL even if it is emulated, by hiding the renderer's name."""
    page.add_init_script("""{
      const { getExtension } = WebGL2RenderingContext.prototype;
      WebGL2RenderingContext.prototype.getExtension = function (name) {
        return name === "WEBGL_debug_renderer_info" ? null : getExtension.call(this, name);
      };
    }""")


def disable_webgl(page):
    """Make every document that `page` loads later lack WebGL."""
    page.add_init_script("""{
      const { getContext } = HTMLCanvasElement.prototype;
      HTMLCanvasElement.prototype.getContext = function (type) {
        return type === "2d" ? getContext.call(this, type) : null;
      };
    }""")


def wait_until_loaded(page):
    """Wait until `page` has loaded, then instrument its requests and errors."""
    wait_until(page, "format.length")
    wait_until_idle(page)
    page.evaluate(_INSTRUMENTATION_SCRIPT)


def wait_until_idle(page):
    """Wait until `page` has rendered the response for its current drawing."""
    wait_until(page, "stage.getAttribute('aria-busy') === 'false'")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def select_example(page, name):
    """Click the example `name` in `page`."""
    click_element(page, f'[title="Example: {name}"]')


def select_tool(page, tool, color):
    """Select `tool`, "pen" or "fill", in `page`, with the palette's `color`, such as "red"."""
    for selector in (f"#{tool}", "#color", f"#palette [title={color}]"):
        click_element(page, selector)


def fill_regions(page, color, *points):
    """Fill the region at each of `points` in `page` with `color`. `points` are as in `draw_strokes`."""
    select_tool(page, "fill", color)
    draw_strokes(page, "#paper", [[point] for point in points])
    wait_until_idle(page)


def enter_size(page, **sides):
    """Type `sides`, lengths by input name, into the size inputs of `page`."""
    for side, length in sides.items():
        click_element(page, f"#{side}")
        page.keyboard.type(str(length))
    page.evaluate("document.activeElement.blur()")
    wait_until_idle(page)


def send_file(page, name, content, *, media_type="", kind="drop"):
    """Deliver the file `name` with `content` and `media_type` to `page`. `kind` is "drop" or "paste"."""
    page.evaluate(_SEND_FILE_SCRIPT, [kind, name, media_type, list(content)])


def open_sketch(page, name, kind="drop"):
    """Drop or paste, by `kind`, the example image `name` into `page`, and wait for its shape."""
    send_file(page, name, (SKETCHES / name).read_bytes(), media_type="image/png", kind=kind)
    wait_until(page, "!document.body.matches('.blank')")
    wait_until_idle(page)


def get_sent_strokes(page):
    """Return the strokes of the last request from `page`."""
    wait_until_idle(page)
    return json.loads(page.evaluate("sent"))


def capture_shape_mask(page):
    """Return the bool (H, W) mask of the shape in `page`: the warm-colored pixels, except red messages."""
    red, green, blue = capture_element(page, "#view").transpose(2, 0, 1)
    return (red > blue + 40) & (green > blue)


def capture_ink_mask(page):
    """Return the bool (H, W) mask of the ink in `page`."""
    return capture_element(page, "#paper").max(axis=2) < 170


def is_fully_visible(mask):
    """Return whether `mask` is non-empty and touches no edge."""
    return mask.any() and not (mask[[0, -1]].any() or mask[:, [0, -1]].any())


def measure_extent(mask):
    """Return the height and width of the true region of `mask`, in pixels."""
    return np.ptp(np.argwhere(mask), axis=0)


def download_file(page, choice=None):
    """Download from `page` and return the file's name and content. `choice` is a format, as in "stl solid"."""
    if choice:
        assert page.evaluate(_SELECT_FORMAT_SCRIPT, choice) == choice
    if not hasattr(page, "downloads"):
        page.wait_for_timeout(120)  # Chromium drops the eleventh download in a second.
        with page.expect_download() as download:
            click_element(page, "#download")
        return download.value.suggested_filename, download.value.path().read_bytes()
    click_element(page, "#download")
    wait_until(page, lambda: _is_download_complete(list(page.downloads.iterdir())))
    (path,) = page.downloads.iterdir()
    content = path.read_bytes()
    path.unlink()
    return path.name, content


def load_closed_mesh(content, suffix):
    """Load `content` as a `suffix` file, assert that the mesh is closed, and return it."""
    mesh = require_module("trimesh").load(io.BytesIO(content), file_type=suffix, force="mesh")
    mesh.merge_vertices(merge_norm=True, merge_tex=True)
    assert mesh.is_watertight and mesh.volume > 0
    return mesh


def _is_download_complete(files):
    """Return whether `files` is one finished download. Firefox creates an empty file, and fills a .part file."""
    return len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size > 0


def override_view_fields(page, **fields):
    """Replace `fields` in every later format=view response to `page`."""
    page.unroute_all()
    page.route(
        "**/v1/points?format=view*",
        lambda route: route.fulfill(body=replace_view_fields(route.fetch().body(), **fields)),
    )


def download_points(page):
    """Download the points from `page` as NPY, and return them."""
    return np.load(io.BytesIO(download_file(page, "npy points")[1]))


def replace_view_fields(body, **fields):
    """Return the format=view `body` with `fields` replaced."""
    (length,) = struct.unpack_from("<I", body)
    text = json.dumps(json.loads(body[4 : 4 + length]) | fields).encode()
    text += b" " * (-len(text) % 4)
    return struct.pack("<I", len(text)) + text + body[4 + length :]
