"""Splitting a page into its drawings. Marks that nearly touch, or that enclose one another, are one drawing."""

from dataclasses import dataclass, field, replace

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.ink.clutter import TEXT_MESSAGE
from sketch2symm.runtime.sketch.ink.detect import Ink
from sketch2symm.runtime.sketch.ink.outline import measure_complete_area
from sketch2symm.runtime.sketch.load import Sketch, SketchSource, create_sketch, read_named_source
from sketch2symm.runtime.sketch.morphology import dilate_plane, divide_ceil, downsample_max, upsample_nearest
from sketch2symm.runtime.sketch.regions import Components, fill_enclosed, find_bounds, label_components

MAX_DRAWINGS = 64

_GRID_SIZE = 256  # Cells along the longer side of the bounding box of all marks.
_MAX_GROUPS = 1024  # Smaller ones are dust.
_MIN_DRAWING_EXTENT = 12  # In cells.
_MIN_RELATIVE_EXTENT = 0.1  # Of the largest drawing's. Smaller marks must be complete drawings.
_MAX_THIN_ASPECT = 0.08
_MAX_PART_EXTENT = 0.45  # Of the drawing that absorbs the part.
_MAX_PART_GAP = 0.08  # Likewise.
_MAX_TOUCHING_GAP = 0.03  # Of the smaller of two groups.
_MIN_BOX_OVERLAP = 0.6  # Of the smaller box's area.


@dataclass(frozen=True)
class PageSketch(Sketch):
    """One preprocessed drawing of a page."""

    bounds: tuple[float, float, float, float] = field(kw_only=True)
    """(left, top, right, bottom), in the source's pixels or in the coordinates of its strokes."""


def split_page(source: SketchSource, size: int, rotate: float = 0, *, name: str | None = None) -> list[PageSketch]:
    """Return a sketch for each drawing in `source`, in reading order. The arguments are those of `read_sketch`.

    Text, dust, straight lines and a frame around several drawings are skipped.
    """
    main_ink = read_named_source(source, name)
    inks = _split_ink(main_ink) or [main_ink]
    sketches = [PageSketch(**vars(create_sketch(ink, size, rotate)), bounds=_get_source_bounds(ink)) for ink in inks]
    return _sort_in_reading_order(sketches)


def _split_ink(main_ink: Ink) -> list[Ink]:
    """Return the ink of each drawing on the page of `main_ink`, or nothing if the page has only that drawing."""
    page = main_ink.page
    if page is None:
        return []
    box = find_bounds(page.marks.mask)
    marks = page.marks.mask[box]
    cell_size = divide_ceil(max(marks.shape), _GRID_SIZE)
    drawing_cells = _group_marks(marks, cell_size)
    if len(drawing_cells) > MAX_DRAWINGS:
        raise SketchError(f"the page has {len(drawing_cells)} drawings, and the limit is {MAX_DRAWINGS}; crop it")
    inks = []
    for cells in drawing_cells if len(drawing_cells) > 1 else []:
        mask = np.zeros_like(page.marks.mask)
        mask[box] = marks & upsample_nearest(cells, cell_size, marks.shape)
        try:
            ink = page.read_drawing(replace(page.marks, mask=mask))
        except SketchError:  # These marks are only dots.
            continue
        if ink is not None and ink.doubt != TEXT_MESSAGE:
            inks.append(replace(ink, color_source=page.marks.color_source))
    return inks


def _group_marks(ink: np.ndarray, cell_size: int) -> list[np.ndarray]:
    """Return one mask for each drawing in the bool (H, W) `ink`, in cells of `cell_size` pixels."""
    cells = downsample_max(ink, cell_size)
    groups = label_components(dilate_plane(cells, 1))
    labels = 1 + np.argsort(-groups.extents[1:])[:_MAX_GROUPS]
    if _is_frame(groups, labels[0], cells):
        labels = labels[1:]
    boxes = groups.boxes[labels]
    owners = np.arange(len(labels))
    while True:
        merged_labels = label_graph_components(len(boxes), *_find_joined_pairs(boxes))
        roots, merged_indices = np.unique(merged_labels, return_inverse=True)
        if len(roots) == len(boxes):
            break
        owners = merged_indices[owners]
        members = [boxes[merged_indices == index] for index in range(len(roots))]
        boxes = np.array([[*member[:, :2].min(axis=0), *member[:, 2:].max(axis=0)] for member in members])
    shapes = boxes[:, 2:] - boxes[:, :2]
    extents = shapes.max(axis=1)
    is_drawing = shapes.min(axis=1) - 3 > _MAX_THIN_ASPECT * extents
    is_large = extents >= _MIN_RELATIVE_EXTENT * extents[is_drawing].max(initial=0)
    masks = []
    for index in np.flatnonzero(is_drawing & (extents >= _MIN_DRAWING_EXTENT)):
        mask = np.isin(groups.labels, labels[owners == index])
        if is_large[index] or _is_complete_drawing(ink & upsample_nearest(mask, cell_size, ink.shape)):
            masks.append(mask)
    return masks


def _is_complete_drawing(ink: np.ndarray) -> bool:
    """Return whether the non-empty `ink` encloses an area and is more than a primitive, unlike a stray mark."""
    return measure_complete_area(ink[find_bounds(ink)]) > 0


def _find_joined_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the pairs of `boxes` (N, 4) that belong to one drawing: each part, and one larger box."""
    shapes = boxes[:, 2:] - boxes[:, :2]
    extents = shapes.max(axis=1)
    areas = shapes.prod(axis=1)
    # In each (N, N) array, the row is a possible part and the column is the drawing that may absorb it.
    overlaps = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    gaps = np.linalg.norm(overlaps.clip(max=0), axis=2)
    is_inside = overlaps.clip(0).prod(axis=2) > _MIN_BOX_OVERLAP * areas[:, None]
    is_thin = shapes.min(axis=1) - 3 <= _MAX_THIN_ASPECT * extents
    is_minor = (extents[:, None] < _MAX_PART_EXTENT * extents) | (is_thin[:, None] & (extents[:, None] < 1.5 * extents))
    is_part = is_minor & (gaps < _MAX_PART_GAP * extents)
    # Parts of one object are stacked more often than they are side by side, as a lamp's shade and base are.
    is_stacked = overlaps[..., 1] > 0.5 * np.minimum(shapes[:, None, 1], shapes[:, 1])
    is_touching = is_stacked & (gaps < _MAX_TOUCHING_GAP * np.minimum(extents[:, None], extents))
    is_joined = (is_inside | is_part | is_touching) & (areas[:, None] <= areas)
    np.fill_diagonal(is_joined, False)
    parts = np.flatnonzero(is_joined.any(axis=1))
    return parts, np.where(is_joined, gaps, np.inf)[parts].argmin(axis=1)


def _is_frame(groups: Components, label: int, cells: np.ndarray) -> bool:
    """Return whether component `label` of `groups` is a plain rectangle around all `cells`, and several drawings."""
    if (groups.boxes[label] != (0, 0, *cells.shape)).any():
        return False
    outline = groups.labels == label
    margin = 2 + max(cells.shape) // 25
    large_count = np.count_nonzero(groups.extents > max(cells.shape) / 6)
    is_rectangle = fill_enclosed(outline).mean() > 0.9 and not outline[margin:-margin, margin:-margin].any()
    return bool(is_rectangle and large_count > 3)


def _get_source_bounds(ink: Ink) -> tuple[float, float, float, float]:
    """Return (left, top, right, bottom) of `ink` in its source."""
    rows, columns = find_bounds(ink.mask)
    corners = ink.to_picture[:2] @ [[columns.start, columns.stop], [rows.start, rows.stop], [1, 1]]
    (left, right), (top, bottom) = np.sort(corners).tolist()
    return left, top, right, bottom


def _sort_in_reading_order(sketches: list[PageSketch]) -> list[PageSketch]:
    """Return `sketches` by rows from the top, and from the left in each row."""
    rows: list[list[PageSketch]] = []
    for sketch in sorted(sketches, key=lambda sketch: sketch.bounds[1]):
        _, top, _, bottom = sketch.bounds
        if not rows or (top + bottom) / 2 > rows[-1][0].bounds[3]:
            rows.append([])
        rows[-1].append(sketch)
    return [sketch for row in rows for sketch in sorted(row, key=lambda sketch: sketch.bounds[0])]
