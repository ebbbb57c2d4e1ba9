"""The entry points of ink detection, for images and for strokes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.colors import ColorSource
from sketch2symm.runtime.sketch.ink.alpha import flatten_alpha, resolve_white_strokes
from sketch2symm.runtime.sketch.ink.clutter import TEXT_MESSAGE, remove_clutter
from sketch2symm.runtime.sketch.ink.fills import (
    GRAIN_MESSAGE,
    has_fills,
    has_grain,
    trace_outlines,
    trace_pen,
    trace_silhouette,
)
from sketch2symm.runtime.sketch.ink.flat import (
    detect_flat_ink,
    estimate_paper_color,
    find_inner_sheet,
    is_flat_art,
    remove_border_marks,
)
from sketch2symm.runtime.sketch.ink.frames import remove_frame
from sketch2symm.runtime.sketch.ink.heavy_pen import trace_heavy_pen
from sketch2symm.runtime.sketch.ink.photo import contains_drawing, detect_photo_ink
from sketch2symm.runtime.sketch.ink.smoke import SMOKE_MESSAGE, remove_drifting_smoke
from sketch2symm.runtime.sketch.ink.texture import TEXTURE_MESSAGE, is_textured
from sketch2symm.runtime.sketch.ink.views import separate_views
from sketch2symm.runtime.sketch.morphology import dilate_plane, divide_ceil, resize_plane
from sketch2symm.runtime.sketch.pixels import compute_color_distance, normalize_mode, split_planes
from sketch2symm.runtime.sketch.regions import find_bounds, get_border
from sketch2symm.runtime.sketch.strokes import draw_polylines, read_polylines

_MIN_DETAILED_EXTENT = 110  # A drawing that spans fewer pixels is detected again at a higher resolution.
_MAX_ICON_EXTENT = 72  # In pixels. The gaps between wide strokes are then narrower than a pixel.


@dataclass(frozen=True)
class Ink:
    """The strokes of a drawing as a mask, and the mask's position in the source."""

    mask: np.ndarray  # bool (H, W).
    to_picture: np.ndarray  # (3, 3), from the mask's (x, y, 1) to the source's, both from the top-left corner.
    doubt: str | None  # A one-line message if the source is ambiguous.
    color_source: ColorSource | None = None  # None for strokes, and for a gray image.
    page: "Page | None" = None  # All marks of the source, of which this drawing is a part.

    def apply_transform(self, transform: np.ndarray) -> "Ink":
        """Return this ink with the (3, 3) `transform` applied after `to_picture`."""
        source = self.color_source and replace(self.color_source, to_picture=transform @ self.color_source.to_picture)
        page = self.page and replace(self.page, marks=self.page.marks.apply_transform(transform))
        return Ink(self.mask, transform @ self.to_picture, self.doubt, source, page)

    def add_source_doubt(self, doubt: str | None) -> "Ink":
        """Return this ink with any `doubt` before its own. `doubt` also applies to the other drawings of its page."""
        if doubt is None:
            return self
        page = self.page and replace(self.page, marks=replace(self.page.marks, doubt=doubt))
        return replace(self, doubt=doubt if self.doubt is None else f"{doubt}; {self.doubt}", page=page)


@dataclass(frozen=True)
class Page:
    """The marks of a source before one drawing is selected, from which its other drawings can be read."""

    marks: Ink
    read_drawing: Callable[[Ink], Ink | None]  # Detects the drawing in a copy of `marks` with fewer pixels set.


def append_doubt(error: SketchError, doubt: str | None) -> SketchError:
    """Return `error` with any `doubt` appended, since the part of the source that was not read may be its cause."""
    return error if doubt is None else SketchError(f"{error}; {doubt}")


def create_transform(left: float, top: float, scale: float = 1) -> np.ndarray:
    """Return the (3, 3) matrix that scales by `scale`, and then translates by (`left`, `top`)."""
    return np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]], float)


def detect_stroke_ink(strokes: Iterable[Any]) -> Ink:
    """Rasterize the drawing in `strokes`, which may have any supported layout."""
    polylines, layout_doubt = read_polylines(strokes)
    return _detect_polyline_ink(polylines).add_source_doubt(layout_doubt)


def _detect_polyline_ink(polylines: list[np.ndarray]) -> Ink:
    """Rasterize the drawing in `polylines`, each (N, 2). Outliers are removed first, so they cost no resolution."""
    doubt = page = None
    for _ in range(4):
        mask, to_picture, start_pixels = draw_polylines(polylines)
        page = page or Page(Ink(mask.copy(), to_picture, None), partial(_read_strokes, polylines, start_pixels))
        doubt = remove_clutter(mask, on_paper=False) or doubt
        if mask.any():
            doubt = _isolate_drawing(mask, None, None, doubt)[1]
        is_kept = mask[start_pixels[:, 1], start_pixels[:, 0]]
        if is_kept.all():
            break
        if not is_kept.any():  # A very distant outlier has shrunk the drawing to a dot.
            halved = [polyline / 2 for polyline in polylines]  # So that no difference overflows.
            longest = max(halved, key=lambda polyline: np.ptp(polyline, axis=0).max())
            distances = np.abs([polyline[0] - longest[0] for polyline in halved]).max(axis=1)
            is_kept = distances / 5 <= np.ptp(longest, axis=0).max()
            if is_kept.all() or is_kept.sum() * (len(longest) - 1) < 2:
                break
        polylines = [polyline for polyline, keep in zip(polylines, is_kept, strict=True) if keep]
    if not mask.any():
        raise SketchError("the drawing has only dots: it is blank")
    return Ink(mask, to_picture, doubt, page=page)


def _read_strokes(polylines: list[np.ndarray], start_pixels: np.ndarray, marks: Ink) -> Ink | None:
    """Detect the drawing in those `polylines` whose `start_pixels` (N, 2) are set in `marks`."""
    is_selected = marks.mask[start_pixels[:, 1], start_pixels[:, 0]]
    if not is_selected.any():
        return None
    ink = _detect_polyline_ink([polylines[index] for index in np.flatnonzero(is_selected)])
    return ink.add_source_doubt(marks.doubt)


def detect_image_ink(
    image: Image.Image, full_size: int = 0, reload_image: Callable[[int], Image.Image] | None = None
) -> Ink:
    """Detect the drawing in `image`. Raises SketchError if there is none.

    `image` may be downscaled from a source whose longer side is `full_size` pixels. `reload_image(min_size)` then
    decodes that source again, with a longer side of at least `min_size`.
    """
    ink = _detect_in_image(image)
    if ink is None:
        raise SketchError("no strokes detected in the image: it is blank")
    full_size = full_size or max(image.size)
    if full_size != max(image.size):
        ink = ink.apply_transform(create_transform(0, 0, full_size / max(image.size)))
    if ink.to_picture[0, 0] < 1.9:
        return ink
    extent = max(ink.mask[find_bounds(ink.mask)].shape)
    if extent >= _MIN_DETAILED_EXTENT:
        return ink
    if reload_image:
        image = reload_image(min(full_size, max(image.size) * _MIN_DETAILED_EXTENT // extent))
    return _refine_ink(ink, image, full_size)


def _refine_ink(ink: Ink, image: Image.Image, full_size: int) -> Ink:
    """Detect the low-resolution `ink` again in a crop of `image`, and return the new ink if the two agree.

    `full_size` is the longer side of the source, to which `ink.to_picture` maps.
    """
    rows, columns = find_bounds(ink.mask)
    padding = 4 + max(ink.mask[rows, columns].shape) // 4
    top = max(rows.start - padding, 0)
    left = max(columns.start - padding, 0)
    coarse_mask = ink.mask[top : rows.stop + padding, left : columns.stop + padding]
    height, width = coarse_mask.shape
    corners = ink.to_picture[:2] @ [[left, left + width], [top, top + height], [1, 1]]
    box = (corners.T * max(image.size) / full_size).clip(0, image.size).astype(int).ravel().tolist()
    fine_ink = _detect_in_image(image.crop(tuple(box)))
    if fine_ink is None:
        return ink
    # The crop can be worse: it has the noise that downscaling averaged out, and too few lines to detect a ruling.
    fine_mask = resize_plane(fine_ink.mask * np.uint8(255), coarse_mask.shape) > 0
    recall = dilate_plane(fine_mask, 2)[coarse_mask].mean()
    precision = dilate_plane(coarse_mask, 2)[fine_mask].mean()
    if min(recall, precision) < 0.95:
        return ink
    crop_to_source = create_transform(0, 0, full_size / max(image.size)) @ create_transform(box[0], box[1])
    return replace(fine_ink.apply_transform(crop_to_source), doubt=ink.doubt, page=ink.page)


def _detect_in_image(image: Image.Image) -> Ink | None:
    """Detect the drawing in `image` at one resolution, or return None if it is blank."""
    image = normalize_mode(image)
    planes, alpha = split_planes(image)
    color_source = ColorSource(image, np.eye(3)) if len(planes) == 3 else None
    paper_color = doubt = None
    if alpha is not None:
        alpha, doubt = resolve_white_strokes(planes, alpha)
        planes, paper_color = flatten_alpha(planes, alpha)
    ink = _detect_in_planes(planes, paper_color)
    if ink is None:
        return None
    if max(image.size) != max(planes[0].shape):
        ink = ink.apply_transform(create_transform(0, 0, max(image.size) / max(planes[0].shape)))
    if color_source is not None:
        page = ink.page and replace(ink.page, marks=replace(ink.page.marks, color_source=color_source))
        ink = replace(ink, color_source=color_source, page=page)
    return ink.add_source_doubt(doubt)


def _detect_in_planes(planes: list[np.ndarray], paper_color: np.ndarray | None) -> Ink | None:
    """Detect the drawing in the opaque color `planes`, or return None if they are blank.

    `paper_color` is given if transparency determined it. Every other color is then a mark.
    """
    is_synthetic = paper_color is not None
    if paper_color is None:
        paper_color = estimate_paper_color(planes)
    flat_ink = None if paper_color is None else detect_flat_ink(planes, paper_color, is_synthetic)
    if paper_color is None or flat_ink is None:
        return _detect_in_photo(planes)
    mask, doubt = flat_ink
    if not is_synthetic:
        sheet_box = find_inner_sheet(mask, planes)
        sheet = sheet_box and [np.ascontiguousarray(plane[sheet_box]) for plane in planes]
        if sheet_box and sheet and not is_flat_art(sheet, paper_color):
            ink = _detect_in_planes(sheet, None)
            # On white paper, a flat-colored rectangle with lines that reach its edge is a filled cabinet or door.
            if ink and (
                paper_color.min() < 200 or not get_border(ink.mask).any() or estimate_paper_color(sheet) is None
            ):
                return ink.apply_transform(create_transform(sheet_box[1].start, sheet_box[0].start))
            if not ink and np.mean(sheet, axis=(1, 2)).min() > 150:
                return None
        mask = remove_border_marks(mask, planes[0])
    return _select_drawing(planes, paper_color, np.any, Ink(mask, create_transform(0, 0), doubt))


def _detect_in_photo(planes: list[np.ndarray]) -> Ink | None:
    """Detect the drawing in the color `planes` of a photo or a scan, or return None if they are blank."""
    mask, line_mask = detect_photo_ink(planes)
    marks = Ink(mask, create_transform(0, 0, divide_ceil(max(planes[0].shape), max(mask.shape))), None)
    # A photo's colors are too uneven to trace, so all of its fills count as one gray.
    return _select_drawing([~line_mask * np.uint8(160)], np.array([255], np.uint8), contains_drawing, marks)


def _select_drawing(
    planes: list[np.ndarray], paper_color: np.ndarray, is_drawing: Callable[[np.ndarray], Any], marks: Ink
) -> Ink | None:
    """Return the main drawing among `marks`, from `planes` on `paper_color`, or None if `is_drawing` rejects it."""
    mask = marks.mask.copy()
    doubt = remove_clutter(mask) or marks.doubt
    ink = _extract_lines(Ink(mask, marks.to_picture, doubt), planes, paper_color) if is_drawing(mask) else None
    page = Page(marks, partial(_select_drawing, planes, paper_color, is_drawing))
    return ink and Ink(ink.mask, ink.to_picture, ink.doubt, page=page)


def _extract_lines(ink: Ink, planes: list[np.ndarray], paper_color: np.ndarray) -> Ink | None:
    """Isolate one drawing in `ink`, and reduce its filled areas to lines, using `planes` on `paper_color`.

    Returns None if a filled area has no edge to trace, as in a soft shadow.
    """
    box, doubt = _isolate_drawing(ink.mask, planes, paper_color, ink.doubt)
    mask = ink.mask[box]
    if is_textured(mask):
        doubt = TEXTURE_MESSAGE
    is_filled = has_fills(mask)
    planes = [plane[box] for plane in planes]
    traced = None
    if is_filled or max(mask.shape) <= _MAX_ICON_EXTENT:
        traced = trace_heavy_pen(compute_color_distance(planes, paper_color) * dilate_plane(mask, 1))
    if traced is None and not is_filled:
        return Ink(ink.mask, ink.to_picture, doubt)
    lines, pixel_size, margin, pen_doubt = traced or (*trace_outlines(planes, mask, paper_color), None)
    if traced is None and has_grain(lines):
        pen_lines = trace_pen(planes, mask, paper_color)
        lines = trace_silhouette(mask) if pen_lines is None else pen_lines
        if pen_lines is None:
            doubt = GRAIN_MESSAGE
        elif doubt == TEXTURE_MESSAGE:
            doubt = None
    if not lines.any():
        return None
    doubt = remove_frame(lines[find_bounds(lines)])[1] or doubt or pen_doubt  # A frame with a fill is now an outline.
    lines_to_mask = create_transform(box[1].start - margin, box[0].start - margin, pixel_size)
    return Ink(lines, ink.to_picture @ lines_to_mask, doubt)


def _isolate_drawing(
    mask: np.ndarray, planes: list[np.ndarray] | None, paper_color: np.ndarray | None, doubt: str | None
) -> tuple[tuple[slice, slice], str | None]:
    """Erase frames, drifting smoke and all but the largest view from the non-empty `mask`, in place.

    `planes` and `paper_color` are None for strokes. Returns the drawing's bounds, and `doubt` or a newer message.
    """
    while True:
        box = find_bounds(mask)
        has_views, view_doubt = separate_views(mask[box])
        if has_views:
            doubt = view_doubt
            continue
        doubt = doubt or view_doubt
        has_frame, frame_doubt = remove_frame(mask[box], planes and [plane[box] for plane in planes], paper_color)
        if not has_frame:
            if remove_drifting_smoke(mask[box]):
                return find_bounds(mask), doubt or frame_doubt or SMOKE_MESSAGE
            return box, doubt or frame_doubt
        if doubt in (None, TEXT_MESSAGE):  # A dashed frame resembles text.
            doubt = frame_doubt
