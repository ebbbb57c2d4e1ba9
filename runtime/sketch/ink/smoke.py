"""Removal of smoke that drifts to one side of a drawing.

The networks ignore steam and smoke above an object. A long trail to one side also moves the object off the center of
the sketch, and they then read the empty space under it as the object's side.
"""

import numpy as np

from sketch2symm.runtime.sketch.morphology import divide_ceil, downsample_max, upsample_nearest
from sketch2symm.runtime.sketch.regions import label_components

SMOKE_MESSAGE = "a detached mark at the top was removed as smoke; if it is a part, join it with a stroke"
_GRID_SIZE = 160  # Cells along the drawing's longer side.
_MAX_TRAIL_DEPTH = 0.33  # The trail ends within this fraction of the drawing's height from its top.
_MIN_RISE = 0.05  # Of the drawing's height, above the object's top.
_MIN_OVERHANG = 0.25  # Of the object's width.
_MAX_TRAIL_INK = 0.3  # Of the object's ink.


def remove_drifting_smoke(ink: np.ndarray) -> bool:
    """Erase the detached marks that rise from the drawing and extend far to one side. Returns whether there were any.

    `ink` is a bool (H, W) mask that is cropped to the drawing, and is modified in place.
    """
    lower_columns = ink[int(_MAX_TRAIL_DEPTH * len(ink)) :].any(axis=0).nonzero()[0]
    side_margins = lower_columns[0], ink.shape[1] - 1 - lower_columns[-1]
    if abs(side_margins[0] - side_margins[1]) < _MIN_OVERHANG * np.ptp(lower_columns):
        return False
    cell_size = divide_ceil(max(ink.shape), _GRID_SIZE)
    components = label_components(downsample_max(ink, cell_size))
    top, left, bottom, right = components.boxes.T
    is_object = bottom > _MAX_TRAIL_DEPTH * len(components.labels)
    object_left, object_right = left[is_object].min(), right[is_object].max()
    overhangs = np.maximum(object_left - left, right - object_right) / (object_right - object_left)
    is_trail = ~is_object & (components.areas > 0) & (overhangs > 0)
    # A lampshade or a roof that does not touch its support has more ink, or extends to both sides.
    is_light = components.areas[is_trail].sum() < _MAX_TRAIL_INK * components.areas[is_object].sum()
    is_one_sided = (left[is_trail] >= object_left).all() or (right[is_trail] <= object_right).all()
    is_rising = top[is_object].min() - top > _MIN_RISE * len(components.labels)
    if not (is_light and is_one_sided and (is_trail & is_rising & (overhangs > _MIN_OVERHANG)).any()):
        return False
    ink &= ~upsample_nearest(components.to_mask(is_trail), cell_size, ink.shape)
    return True
