"""The `size` setting: its units, its text form, and the typical size and mass of each category."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from sketch2symm.runtime.errors import OptionError

TYPICAL = "typical"
METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
# In meters. XYZ's seven decimals still resolve the smallest cloud.
MIN_SIZE, MAX_SIZE = 0.001, 100_000

Size = float | str | Sequence[float | str | None] | None
"""The longest side, or (width, height, depth) with None for a free side, or "typical". A string may have a unit."""
MetricSize = float | str | tuple[float | None, ...] | None
"""A `Size` whose lengths are numbers of meters. Its only string is "typical"."""

_LENGTH_PATTERN = re.compile(rf"(.*?)({'|'.join(METERS_PER_UNIT)})?", re.DOTALL)
_SIZE_DESCRIPTION = "the longest side in meters or with a unit, or width, height and depth"


class TypicalObject(NamedTuple):
    """A common instance of a category. Lengths are in meters."""

    longest_side: float
    mass: float | None
    """In kilograms. None if the mass follows from the volume."""
    height: float | None = None
    """Set if the category has a standard height, which then determines the scale."""


# Estimates for everyday objects, not measurements. Containers are empty.
_TYPICAL_VALUES: dict[str, tuple[Any, ...]] = {
    "airplane": (35, 42_000),
    "animal": (1, 25),
    "barrel": (0.9, 45, 0.9),
    "basket": (0.4, 0.6),
    "bathtub": (1.7, 35),
    "bed": (2.1, 60),
    "bench": (1.5, 25),
    "bicycle": (1.75, 12),
    "bin": (0.5, 2),
    "book": (0.24, 0.5),
    "bottle": (0.28, 0.4),
    "bowl": (0.18, 0.35),
    "box": (0.4, 1),
    "bucket": (0.32, 0.7),
    "bus": (12, 12_000),
    "cabinet": (1.5, 45),
    "can": (0.12, 0.05),
    "candle": (0.18, 0.2),
    "car": (4.4, 1400),
    "chair": (0.9, 6, 0.9),
    "character": (1.7, 70, 1.7),
    "cup": (0.1, 0.2),
    "display": (0.6, 4.5),
    "door": (2.05, 25, 2.05),
    "fence": (2.2, 20),
    "fish": (0.35, 0.7),
    "fridge": (1.75, 65, 1.75),
    "guitar": (1, 2.5),
    "hammer": (0.33, 0.65),
    "house": (10, 100_000),
    "jar": (0.14, 0.25),
    "knife": (0.28, 0.15),
    "ladder": (2, 7),
    "lamp": (0.9, 3),
    "loudspeaker": (0.4, 6),
    "mug": (0.125, 0.33, 0.095),
    "pan": (0.45, 1),
    "plant": (0.6, 4),
    "plate": (0.26, 0.55),
    "pot": (0.32, 1.5),
    "rifle": (1.05, 3.5),
    "rock": (0.5, 80),
    "shelf": (1.7, 30),
    "shoe": (0.28, 0.35),
    "sign": (2, 12),
    "sink": (0.8, 18),
    "sofa": (2, 50),
    "stairs": (3, 250),
    "stove": (0.9, 50, 0.9),
    "table": (1.4, 25, 0.75),
    "teapot": (0.24, 0.7),
    "telephone": (0.16, 0.2),
    "tent": (2.5, 4),
    "toilet": (0.78, 35),
    "tower": (25, 1_000_000),
    "train": (18, 60_000),
    "tree": (6, 500),
    "truck": (7, 6000),
    "vase": (0.28, 0.9),
    "watercraft": (7, 1500),
}
_UNKNOWN_OBJECT = (0.5, None)


def get_typical_object(category: str) -> TypicalObject:
    """Return the typical size and mass of `category`, or the fallback for "other" and for a user's own category."""
    return TypicalObject(*_TYPICAL_VALUES.get(category, _UNKNOWN_OBJECT))


def convert_size(size: Size, units: str) -> MetricSize:
    """Return `size` in meters. A length with no unit of its own is in `units`. Raises OptionError if it is invalid."""
    if size is None:
        return None
    lengths: Any = size
    if isinstance(size, str):
        if size == TYPICAL:
            return size
        lengths = [text.strip() or None for text in size.split(",")] if "," in size else size
    try:
        if isinstance(lengths, str | Real):
            return _convert_length(lengths, units)
        width, height, depth = (None if length is None else _convert_length(length, units) for length in lengths)
        if width or height or depth:
            return width, height, depth
    except OptionError:
        raise
    except (TypeError, ValueError, OverflowError):
        pass
    raise OptionError(
        f"the size must be {_SIZE_DESCRIPTION}, as in 1.2 or 10cm or 1.2,0.75,0.8 or 1.2,,0.8, or typical; not {size!r}"
    )


def _convert_length(length: Any, default_unit: str) -> float:
    """Return `length`, a number of `default_unit` or a string such as "10cm", in meters. Checks its range."""
    unit = default_unit
    if isinstance(length, str):
        match = _LENGTH_PATTERN.fullmatch(length.strip().lower())
        assert match is not None  # Both groups may be empty.
        length, unit = match[1], match[2] or default_unit
    meters = float(length) * METERS_PER_UNIT[unit]
    if not MIN_SIZE <= meters <= MAX_SIZE:
        raise OptionError(f"the size must be {MIN_SIZE} to {MAX_SIZE} meters, not {float(length):g} {unit}")
    return meters
