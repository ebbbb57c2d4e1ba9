"""The fast path of ink detection, for paper of one flat color, as drawing programs and scanner filters produce."""

import numpy as np

from sketch2symm.runtime.sketch.ink.fills import has_fills
from sketch2symm.runtime.sketch.ink.ruling import find_marks_above_ruling, remove_margins
from sketch2symm.runtime.sketch.ink.texture import remove_grid_remnants, remove_pattern_fill
from sketch2symm.runtime.sketch.ink.weak_marks import find_faint_ridges, remove_halo, remove_underdrawing
from sketch2symm.runtime.sketch.morphology import (
    blur_plane,
    close_plane,
    dilate_plane,
    divide_ceil,
    downsample_max,
    erode_plane,
    erode_zero_padded,
    upsample_nearest,
)
from sketch2symm.runtime.sketch.normalize import estimate_stroke_width
from sketch2symm.runtime.sketch.pixels import compute_color_distance, compute_quantile, find_dominant_color
from sketch2symm.runtime.sketch.regions import fill_spans, find_bounds, find_quad_corners, get_border, label_components

_NOISE_FLOOR = 4  # In levels of contrast. An image needs twice this to contain a mark.
_MAX_PATTERN_CONTRAST = 100  # Of a background pattern.
_MIN_SHEET_SIZE = 40  # In pixels. Anything smaller is a group of wide strokes.
_MAX_ICON_SIZE = 128  # In pixels. A dark area is then merged strokes, and not a blackboard.
_MAX_PEN_LEVEL = 60
_MAX_THUMBNAIL_SIZE = 220  # In pixels. Strokes are then narrower than a pixel, and have only part of their contrast.


def estimate_paper_color(planes: list[np.ndarray]) -> np.ndarray | None:
    """Return the paper's uint8 level in each of `planes`, or None if the paper has no single color."""
    step = max(1, max(planes[0].shape) // 48)
    samples = [plane[step // 2 :: step, step // 2 :: step].copy() for plane in planes]
    white = np.full(len(planes), 255, np.uint8)
    if not samples[0].size:
        return white
    white_fraction = np.count_nonzero(compute_color_distance(samples, white) == 0) / samples[0].size
    if white_fraction > 0.7:
        return white
    color = find_dominant_color([values.ravel() for values in samples])
    if color.min() < 200:
        # A filled shape can cover more of the image than the paper does, but not more of the border.
        border = [get_border(plane)[::step] for plane in planes]
        border_color = find_dominant_color(border)
        sample_matches = compute_color_distance(samples, border_color) <= 1
        border_matches = compute_color_distance(border, border_color) <= 1
        is_lighter = border_color.sum() > color.sum()
        if is_lighter and erode_plane(sample_matches, 1).mean() > 0.03 and border_matches.mean() > 0.5:
            return border_color
        white_border_fraction = (compute_color_distance(border, white) == 0).mean()
        if color.max() > 100 and min(3 * white_fraction, white_border_fraction) > 0.08:
            return white
    distances = compute_color_distance(samples, color)
    return color if (distances <= 1).mean() > max(0.2, 0.6 * (distances <= 16).mean()) else None


def detect_flat_ink(
    planes: list[np.ndarray], paper_color: np.ndarray, is_synthetic: bool
) -> tuple[np.ndarray, str | None] | None:
    """Return the bool (H, W) ink in `planes`, on `paper_color`, with filled areas set.

    Also returns a message if the ink is ambiguous. Returns None if the image turns out to be a photo, which
    `is_synthetic` rules out.
    """
    contrast = compute_color_distance(planes, paper_color)
    noise_floor = _NOISE_FLOOR
    cell_size = max(2, max(contrast.shape) // 128)
    peaks = downsample_max(contrast, cell_size)
    marked_border_fraction = np.count_nonzero(get_border(peaks) > noise_floor) / (2 * sum(peaks.shape))
    if marked_border_fraction > 0.2 and min(peaks.shape) >= 28 and not is_synthetic:
        # A contrast that every block has comes from an editor's checkerboard, dithering or pale ruling.
        low_level, median_level = np.quantile(downsample_max(peaks, max(peaks.shape) // 14), [0.1, 0.5])
        if low_level <= _MAX_PATTERN_CONTRAST and median_level - low_level < 4:
            noise_floor = max(noise_floor, int(1.3 * low_level))
        elif (peaks > _MAX_PATTERN_CONTRAST).mean() > 0.9 and (contrast > _MAX_PATTERN_CONTRAST).mean() < 0.7:
            return None  # A dithered 1-bit image.
    max_contrast = int(peaks.max())
    if max_contrast < max(2 * _NOISE_FLOOR, noise_floor + 1):
        return np.zeros(contrast.shape, bool), None

    # The maximum is where strokes cross. A thin stroke that straddles two pixels has a quarter of that contrast.
    stroke_contrast = compute_quantile(peaks[peaks > int(0.35 * max_contrast)], 0.4)
    threshold = max(noise_floor, int(0.35 * stroke_contrast))
    ink = contrast > threshold
    samples = np.ascontiguousarray(contrast[::cell_size, ::cell_size])
    local_minima = erode_zero_padded(samples, 2)
    marked_cells = peaks > noise_floor
    faint_cells = marked_cells & ~dilate_plane(peaks > threshold, 2)
    is_single_pen = not faint_cells.any() and local_minima.max() <= noise_floor
    if not is_single_pen or stroke_contrast < 0.6 * max_contrast:
        ringing = np.maximum(dilate_plane(peaks, 3) // 7, noise_floor)  # JPEG artifacts next to strokes.
        fill_cells = local_minima > noise_floor
        if fill_cells.any():
            fills = label_components(fill_cells)
            fill_cells = fills.to_mask(fills.measure_overlap(local_minima > ringing) > 0.1)
        if not is_synthetic and _is_photo(samples, peaks, fill_cells, noise_floor):
            return None
        faint_cells &= peaks > np.maximum(ringing, max_contrast // 24)
        if np.count_nonzero(faint_cells) >= 8:
            faint_threshold = max(noise_floor, min(threshold, compute_quantile(peaks[faint_cells], 0.1) // 2))
            near_faint = upsample_nearest(dilate_plane(faint_cells, 4), cell_size, ink.shape)
            ink |= remove_halo(contrast > faint_threshold, contrast) & near_faint
        if fill_cells.any():
            ink |= (contrast > noise_floor) & upsample_nearest(dilate_plane(fill_cells, 4), cell_size, ink.shape)
        elif marked_border_fraction <= 0.2:
            ink = remove_underdrawing(ink, blur_plane(contrast))
    if max(ink.shape) <= _MAX_THUMBNAIL_SIZE:
        ink |= find_faint_ridges(ink, contrast, max(2 * noise_floor, stroke_contrast // 10))
    is_widely_marked = marked_border_fraction > 0 or np.count_nonzero(marked_cells) > 0.15 * marked_cells.size
    marks = ink
    doubt = None
    if is_widely_marked and _has_many_lines(marked_cells):
        ink = _remove_ruling(ink, planes, paper_color, noise_floor)
    if marked_border_fraction > 0.02:
        ink, doubt = remove_grid_remnants(marks, ink, contrast)
    rows, columns = (slice(span.start * cell_size, span.stop * cell_size) for span in find_bounds(marked_cells))
    return remove_pattern_fill(ink, contrast, (rows, columns)), doubt


def find_inner_sheet(ink: np.ndarray, planes: list[np.ndarray]) -> tuple[slice, slice] | None:
    """Return the rows and columns of a sheet or a photo pasted on a canvas, or None if there is none.

    A sheet is a large solid quadrilateral in `ink` with no attached strokes, and no dark outline in `planes`.
    """
    step = max(1, max(ink.shape) // 100)
    cells = ink[::step, ::step]
    min_solid_count = 0.03 * cells.size
    if np.count_nonzero(cells) < min_solid_count or np.count_nonzero(erode_plane(cells, 1)) < min_solid_count:
        return None
    regions = label_components(dilate_plane(erode_plane(close_plane(cells, 1), 2), 2))
    sheet = regions.labels == regions.areas.argmax()
    attached_strokes = downsample_max(ink, step) & ~dilate_plane(sheet, 3) & dilate_plane(sheet, 5)
    if regions.areas.max() < 0.04 * cells.size or attached_strokes.sum() > 3:
        return None
    corners = find_quad_corners(sheet)
    if corners is None:
        return None
    gray = planes[len(planes) // 2]
    if max(ink.shape) <= _MAX_ICON_SIZE and compute_quantile(gray[::step, ::step][sheet], 0.5) < _MAX_PEN_LEVEL:
        return None
    darkest = erode_plane(~downsample_max(~gray, step), 2)
    darkest_without_lines = erode_plane(~downsample_max(~close_plane(gray, step), step), 4)
    is_near_line = darkest + np.float32(40) < darkest_without_lines
    contour = sheet & ~erode_plane(sheet, 1)
    if (is_near_line & contour).sum() > contour.sum() / 2:
        return None
    (left, right), (top, bottom) = (np.sort(values)[1:3] * step + (step, -step) for values in corners)
    return np.s_[top:bottom, left:right] if min(right - left, bottom - top) >= max(12 * step, _MIN_SHEET_SIZE) else None


def is_flat_art(sheet: list[np.ndarray], canvas_color: np.ndarray) -> bool:
    """Return whether the color planes `sheet`, on `canvas_color`, are the inside of a flat-colored object.

    Such an object has no noise, and its details are filled areas. A sheet of paper has strokes, or is the lighter one.
    """
    samples = [plane[::2, ::2] for plane in sheet]
    if min((plane[:, 1:] == plane[:, :-1]).mean() for plane in samples) < 0.85:
        return False
    color = find_dominant_color([plane.ravel() for plane in samples])
    if canvas_color.min() < 200 <= color.min():
        return False
    details = compute_color_distance(sheet, color) > 6 * _NOISE_FLOOR
    return bool(details.any()) and has_fills(details[find_bounds(details)])


def remove_border_marks(ink: np.ndarray, gray: np.ndarray) -> np.ndarray:
    """Return `ink` without marks that only line the image border: a window frame, a toolbar, a scanner lid or a desk.

    `gray` is a color plane of the image, which gives each mark's level.
    """
    cell_size = divide_ceil(max(ink.shape), 200)
    band_width = 2 + max(ink.shape) // 50
    if min(ink.shape) < 6 * band_width or np.count_nonzero(get_border(ink)) < 0.04 * sum(ink.shape):
        return ink
    cells = downsample_max(ink, cell_size)
    marks = label_components(cells)
    border_zone = ~(fill_spans(~cells, 0) | fill_spans(~cells, 1))
    solid_cells = erode_plane(cells, 2)
    for quarter_turns in range(4):
        outer_rows = np.rot90(solid_cells, quarter_turns)[: cells.shape[quarter_turns % 2] // 4]
        toolbar_rows = np.flatnonzero(outer_rows.all(axis=1))
        np.rot90(border_zone, quarter_turns)[: toolbar_rows.max(initial=band_width // cell_size + 1)] = True
    is_border_mark = (marks.measure_overlap(border_zone) > 0.9) & (marks.measure_border_contact() > 0.005)
    border_ink = ink & upsample_nearest(marks.to_mask(is_border_mark), cell_size, ink.shape)
    if not border_ink.any():
        return ink

    # A tightly cropped drawing also lines the border. It divides the page, or has inner marks in the same pen.
    surrounds_image = get_border(dilate_plane(border_ink, band_width)).mean() > 0.65
    border_width = estimate_stroke_width(border_ink)
    border_level = np.median(gray[border_ink])
    inner_ink = ink & ~border_ink
    if not inner_ink.any():
        is_outline = (
            surrounds_image and 1 < border_width < band_width and abs(border_level - np.median(gray[~ink])) > 200
        )
        fills_page = ink.mean() > 0.5 and not get_border(ink).all()
        divides_page = len(label_components(~cells).areas) > 2
        return ink if is_outline or fills_page or divides_page else inner_ink
    has_same_level = (np.abs(gray[inner_ink] - border_level) < 40).mean() > 0.1
    has_same_width = 0.5 <= border_width / estimate_stroke_width(inner_ink[find_bounds(inner_ink)]) <= 2
    return ink if surrounds_image and has_same_level and has_same_width else inner_ink


def _has_many_lines(cells: np.ndarray) -> bool:
    """Return whether the columns or the rows of the mask `cells` cross more than 7 marks on average."""
    return any(
        np.count_nonzero(scanlines[1:] > scanlines[:-1]) > 7 * scanlines.shape[1]
        for scanlines in (cells[:, ::8], cells[::8].T)
    )


def _remove_ruling(ink: np.ndarray, planes: list[np.ndarray], paper_color: np.ndarray, noise_floor: int) -> np.ndarray:
    """Return `ink` without any ruling and margins that `planes` show on `paper_color`, above `noise_floor`."""
    contrasts = [compute_color_distance([plane], level[None]) for plane, level in zip(planes, paper_color, strict=True)]
    sheet = np.ones_like(ink)
    pen_marks = find_marks_above_ruling(contrasts, sheet, noise_floor, may_be_synthetic=True)
    return ink if pen_marks is None else remove_margins(ink & pen_marks, sheet, is_ruled=True)


def _is_photo(samples: np.ndarray, peaks: np.ndarray, fill_cells: np.ndarray, noise_floor: int) -> bool:
    """Return whether the paper is only partly saturated, and is noisy or shaded above `noise_floor` elsewhere.

    `samples` and `peaks` are a point sample and the maximum of the contrast in each cell. `fill_cells` masks the wide
    areas that differ from the paper.
    """
    is_noise = (samples > noise_floor) & (samples < 16) & ~dilate_plane(peaks >= 64, 2) & ~dilate_plane(fill_cells, 3)
    if is_noise.mean() > 0.015:
        return True
    # A fill is uniform and outlined, or is inside the image. Shading is a gradient that enters from the border.
    regions = label_components(dilate_plane(fill_cells, 2))
    outer_fill = fill_cells & regions.to_mask(regions.measure_border_contact() > 0.08)
    if not outer_fill.any():
        return False
    level_counts = np.sort(np.bincount(samples[outer_fill]))
    is_gradient = level_counts[-6:].sum() < 0.75 * level_counts.sum()
    paper = ~dilate_plane(outer_fill, 2)
    is_beside_paper = (outer_fill & ~fill_spans(paper, 0) & ~fill_spans(paper, 1)).sum() > 0.9 * outer_fill.sum()
    fill_level = compute_quantile(samples[outer_fill], 0.5)
    contour = dilate_plane(outer_fill, 4) & ~dilate_plane(outer_fill, 3)
    dark_contour = contour & (dilate_plane(peaks, 2) > fill_level + 30)
    is_outlined = fill_level > 235 or dark_contour.sum() > 0.8 * contour.sum()
    return bool(is_gradient or (is_beside_paper and not is_outlined))
