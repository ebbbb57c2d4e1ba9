"""Region analysis of masks: bounding boxes, borders, enclosed areas and connected components."""

from dataclasses import dataclass

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.sketch.morphology import pad_zeros


def fill_spans(plane: np.ndarray, axis: int) -> np.ndarray:
    """Fill each minimum of `plane` that has higher values on both sides along `axis`.

    For a mask, this sets every pixel between the first and the last set pixel of each line.
    """
    # NumPy's `accumulate` is not vectorized, so the running maxima double their range in each step instead.
    forward_maxima = np.array(plane.T if axis else plane, order="C")
    backward_maxima = forward_maxima.copy()
    step = 1
    while step < len(forward_maxima):
        forward_maxima[step:] = np.maximum(forward_maxima[step:], forward_maxima[:-step])
        backward_maxima[:-step] = np.maximum(backward_maxima[:-step], backward_maxima[step:])
        step *= 2
    filled = np.minimum(forward_maxima, backward_maxima)
    return np.ascontiguousarray(filled.T) if axis else filled


def fill_enclosed(plane: np.ndarray) -> np.ndarray:
    """Fill each minimum of `plane` that has higher values on all four sides."""
    return np.minimum(fill_spans(plane, 0), fill_spans(plane, 1))


def find_bounds(mask: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices of the bounding box of `mask`, which must not be empty."""
    rows = mask.any(axis=1).nonzero()[0]
    columns = mask[rows[0] : rows[-1] + 1].any(axis=0).nonzero()[0]
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def get_border(plane: np.ndarray) -> np.ndarray:
    """Return the first and last rows and columns of `plane` as one 1D array."""
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def find_quad_corners(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the corners of `mask` as x (4,) and y (4,), or None unless it is a solid, near-upright quadrilateral."""
    y, x = np.nonzero(mask)
    corner_indices = [(x + y).argmin(), (x - y).argmax(), (x + y).argmax(), (x - y).argmin()]
    x, y = x[corner_indices], y[corner_indices]
    # The shoelace formula, plus half of the perimeter for the boundary pixels.
    quad_area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 + np.ptp(x) + np.ptp(y)
    return (x, y) if 0.93 * quad_area < mask.sum() < 1.07 * quad_area else None


@dataclass(frozen=True)
class Components:
    """The connected components of a mask, labeled from 1. Per-label arrays have an entry for the background, 0."""

    labels: np.ndarray  # (H, W), 0 outside the mask.
    areas: np.ndarray  # Pixel count by label, 0 for label 0.
    boxes: np.ndarray  # By label: top, left, bottom, right. The last two are exclusive.

    @property
    def extents(self) -> np.ndarray:
        """Return the longer side of each label's bounding box."""
        return (self.boxes[:, 2:] - self.boxes[:, :2]).max(axis=1)

    def measure_overlap(self, mask: np.ndarray) -> np.ndarray:
        """Return the fraction of each label's area that is in the bool (H, W) `mask`."""
        return np.bincount(self.labels[mask], minlength=len(self.areas)) / np.where(self.areas, self.areas, np.inf)

    def measure_border_contact(self) -> np.ndarray:
        """Return the fraction of the image border that each label occupies."""
        border = get_border(self.labels)
        return np.bincount(border, minlength=len(self.areas)) / border.size

    def to_mask(self, is_selected: np.ndarray) -> np.ndarray:
        """Return the bool (H, W) mask of the components for which the per-label `is_selected` is true."""
        return np.append(False, is_selected[1:]).take(self.labels)


def label_components(mask: np.ndarray) -> Components:
    """Label the 8-connected components of the bool (H, W) `mask`, by merging the runs of adjacent rows."""
    flat = pad_zeros(mask, 1).ravel()
    stride = mask.shape[1] + 2
    transitions = np.flatnonzero(flat[1:] != flat[:-1]) + 1 - stride
    starts, ends = transitions[::2], transitions[1::2]
    run_indices = np.arange(starts.size)

    # Pair each run with the runs that it touches in the next row.
    first_below = ends.searchsorted(starts + stride)
    counts_below = np.maximum(starts.searchsorted(ends + stride, "right") - first_below, 0)
    upper = run_indices.repeat(counts_below)
    lower = np.arange(upper.size) + (first_below - counts_below.cumsum() + counts_below).repeat(counts_below)
    roots = label_graph_components(starts.size, upper, lower)
    run_labels = (roots == run_indices).cumsum()[roots]

    label_count = int(run_labels.max(initial=0)) + 1
    labels = np.zeros(mask.shape, np.int32)
    labels[mask] = run_labels.repeat(ends - starts)
    boxes = np.zeros((4, label_count), np.intp)
    boxes[:2, 1:] = max(mask.shape)
    rows = starts // stride
    np.minimum.at(boxes[0], run_labels, rows)
    np.minimum.at(boxes[1], run_labels, starts - rows * stride - 1)
    np.maximum.at(boxes[2], run_labels, rows + 1)
    np.maximum.at(boxes[3], run_labels, ends - rows * stride - 1)
    return Components(labels, np.bincount(run_labels, ends - starts, label_count), boxes.T)
