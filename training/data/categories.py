"""The built-in categories: their sampling weights and drawing conventions.

A new category needs an entry in `CATEGORIES` and meshes. A generator in `procedural/shapes/` and programs in
`procedural/doodles/` are optional.
"""

from dataclasses import dataclass

OTHER = "other"
# (azimuth, elevation) in degrees. Azimuth 0 faces the object's front, and 90 its +X side.
FRONT, SIDE, TOP = (0.0, 0.0), (90.0, 0.0), (90.0, 90.0)


@dataclass(frozen=True)
class Category:
    """The sampling weight and drawing conventions of a category. The defaults apply to user-defined categories."""

    weight: float = 0.3  # Sampling weight, relative to the other categories.
    flat_views: tuple[tuple[float, float], ...] = (FRONT,)  # A view that is listed twice is sampled twice as often.
    flat_probability: float = 0.0  # Probability that a flat view replaces a three-quarter view.
    viewed_from_above: bool = False  # Flat views are also elevated, to show a seat or an opening.
    viewed_from_behind: bool = False  # Some three-quarter views show the back.
    is_axisymmetric: bool = False  # Most shapes are solids of revolution about y.
    has_thin_parts: bool = False  # Thin parts are usually drawn as single strokes instead of outlines.
    has_free_roll: bool = False  # Drawings have any in-plane rotation.
    ground_line_probability: float = 0.06  # Probability of a ground line in a drawing of maximum abstraction.
    is_afloat: bool = False  # The ground line is drawn as waves.
    has_swappable_base: bool = False  # Augmentation may combine one mesh's top with another's legs.
    includes_inner_faces: bool = False  # Point clouds include hidden faces, as in the paper.
    has_reliable_points: bool = False  # Stage 2 is accurate, so stage 3 weights its points above the drawing.
    has_slats: bool = False  # Stage 2's points cover the gaps between slats, so stage 3 has to open them.


def _create_paper_category(weight: float = 1.0, **traits: object) -> Category:
    """Create one of the paper's thirteen categories with `weight` and the further fields in `traits`."""
    return Category(weight, includes_inner_faces=True, has_reliable_points=True, **traits)  # type: ignore[arg-type]


_VESSEL = Category(viewed_from_above=True, is_axisymmetric=True)
_HANDLED_VESSEL = Category(0.3, (SIDE,), viewed_from_above=True, viewed_from_behind=True)
_VEHICLE = Category(0.3, (SIDE,), viewed_from_behind=True)
_HAND_TOOL = Category(0.2, (SIDE,), has_free_roll=True)
_DEFAULT_CATEGORY, _MINOR_CATEGORY = Category(), Category(0.2)

CATEGORIES = {
    # The paper's thirteen.
    "airplane": _create_paper_category(
        flat_views=(SIDE, TOP, TOP, TOP),
        viewed_from_above=True,
        viewed_from_behind=True,
        has_free_roll=True,
        ground_line_probability=0,
    ),
    "bench": _create_paper_category(
        has_slats=True, viewed_from_above=True, has_thin_parts=True, has_swappable_base=True
    ),
    "cabinet": _create_paper_category(1.1),
    "car": _create_paper_category(1.5, flat_views=(SIDE,), viewed_from_behind=True),
    "chair": _create_paper_category(
        2.5,
        has_slats=True,
        flat_views=(SIDE, SIDE, FRONT),
        viewed_from_above=True,
        has_thin_parts=True,
        has_swappable_base=True,
    ),
    "display": _create_paper_category(0.7),
    "lamp": _create_paper_category(1.3, has_thin_parts=True),
    "loudspeaker": _create_paper_category(0.5),
    "rifle": _create_paper_category(0.8, flat_views=(SIDE,), viewed_from_behind=True, has_free_roll=True),
    "sofa": _create_paper_category(1.1, viewed_from_above=True),
    "table": _create_paper_category(1.8, viewed_from_above=True, has_thin_parts=True, has_swappable_base=True),
    "telephone": _create_paper_category(0.5),
    "watercraft": _create_paper_category(
        flat_views=(SIDE,), viewed_from_behind=True, ground_line_probability=0.45, is_afloat=True
    ),
    # On a table.
    "book": Category(0.2, viewed_from_above=True),
    "bottle": Category(is_axisymmetric=True),
    "bowl": _VESSEL,
    "can": Category(0.3, viewed_from_above=True, is_axisymmetric=True),
    "candle": Category(0.15, is_axisymmetric=True),
    "cup": Category(0.3, (SIDE,), viewed_from_above=True, is_axisymmetric=True),
    "hammer": _HAND_TOOL,
    "jar": Category(0.15, viewed_from_above=True, is_axisymmetric=True),
    "knife": _HAND_TOOL,
    "mug": Category(0.9, (SIDE,), viewed_from_above=True, viewed_from_behind=True),
    "pan": _HANDLED_VESSEL,
    "plate": Category(0.15, viewed_from_above=True, is_axisymmetric=True),
    "pot": _VESSEL,
    "teapot": _HANDLED_VESSEL,
    "vase": _VESSEL,
    # In a room.
    "barrel": Category(0.15, viewed_from_above=True, is_axisymmetric=True),
    "basket": Category(0.25, viewed_from_above=True),
    "bathtub": Category(0.2, (SIDE,), viewed_from_above=True),
    "bed": Category(0.75, (SIDE,), viewed_from_above=True),
    "bin": Category(0.2, viewed_from_above=True, is_axisymmetric=True),
    "box": Category(0.95, viewed_from_above=True),
    "bucket": Category(0.25, viewed_from_above=True, is_axisymmetric=True),
    "door": _MINOR_CATEGORY,
    "fridge": _MINOR_CATEGORY,
    "guitar": Category(0.2, has_free_roll=True),
    "ladder": Category(0.3, has_thin_parts=True),
    "shelf": Category(0.85, has_thin_parts=True),
    "shoe": Category(0.2, (SIDE,)),
    "sink": Category(0.2, viewed_from_above=True),
    "stairs": Category(0.25, (SIDE,)),
    "stove": Category(0.2, viewed_from_above=True),
    "toilet": Category(0.2, (SIDE, SIDE, FRONT), viewed_from_above=True),
    # Outdoors.
    "bicycle": Category(0.2, (SIDE,), viewed_from_behind=True, has_thin_parts=True),
    "bus": Category(0.2, (SIDE,), viewed_from_behind=True),
    "fence": Category(0.25, has_thin_parts=True),
    "house": Category(0.85, flat_probability=0.3),
    "plant": Category(0.2, is_axisymmetric=True, has_thin_parts=True),
    "rock": Category(0.12, is_axisymmetric=True),
    "sign": Category(0.2, has_thin_parts=True),
    "tent": _MINOR_CATEGORY,
    "tower": Category(0.25, is_axisymmetric=True),
    "train": Category(0.2, (SIDE,), viewed_from_behind=True),
    "tree": Category(0.25, is_axisymmetric=True),
    "truck": _VEHICLE,
    # Alive.
    "animal": Category(0.4, (SIDE,)),
    "character": _DEFAULT_CATEGORY,
    "fish": Category(0.2, (SIDE,), ground_line_probability=0),
    OTHER: Category(2.5),
}


def get_category_traits(name: str) -> Category:
    """Return the traits of the built-in category `name`, or the defaults for any other name."""
    return CATEGORIES.get(name, _DEFAULT_CATEGORY)


def normalize_category_name(name: str) -> str:
    """Return the built-in category that matches `name`, ignoring case and outer whitespace, or else `name` itself."""
    normalized_name = name.strip().lower()
    return normalized_name if normalized_name in CATEGORIES else name
