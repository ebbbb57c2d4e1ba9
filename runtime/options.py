"""The output settings and their valid values. No heavy imports, so that --help can list them."""
# `declare_option` returns a dataclass field, which is a valid default.
# ruff: noqa: RUF009

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from sketch2symm.runtime.backends.registry import REGISTRY
from sketch2symm.runtime.bundle.precisions import PRECISION_SPECS
from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.sizes import METERS_PER_UNIT, TYPICAL, MetricSize, Size, convert_size

BACKENDS = ("auto", *REGISTRY)
PRECISIONS = tuple(PRECISION_SPECS)
AXES = ("gltf", "ros", "unity", "unreal")
POSES = ("upright", "drawn")
UNITS = tuple(METERS_PER_UNIT)
SCENE_FORMATS = ("mjcf", "glb")
MIN_FACES, MAX_FACES = 12, 1_000_000
MAX_POINTS = 2_000_000
MIN_MASS, MAX_MASS = 1e-6, 1e12
MAX_NAME_LENGTH = 255

# A slash separates a body's name from those of its parts, and XML cannot store the others.
_INVALID_NAME_PATTERN = re.compile(r"[/\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class FormatSpec:
    """The capabilities of one output format."""

    suffix: str
    media_type: str = "application/octet-stream"
    """The media type of the bytes that `Result.encode` returns."""
    supports_points: bool = True
    supports_mesh: bool = False
    axes: str | None = None
    """The axis convention that the format prescribes, if any."""
    is_rigid_body: bool = False
    """Whether the format describes a rigid body for a simulator."""
    is_text: bool = False
    """Whether the bytes that `Result.encode` returns can be printed to a terminal."""

    @property
    def supports_name(self) -> bool:
        """Whether the format stores a name for the object."""
        return self.is_rigid_body or self.suffix == ".glb"

    @property
    def supports_units(self) -> bool:
        """Whether the format may be in another unit than meters. Those that prescribe axes also prescribe meters."""
        return self.axes is None

    @property
    def supports_color(self) -> bool:
        """Whether the format stores a mesh with colors."""
        return self.supports_mesh and self.suffix != ".stl"

    @property
    def supports_texture(self) -> bool:
        """Whether the format stores a mesh with a texture."""
        return self.supports_color and self.suffix != ".ply"


def _describe_mesh_format(suffix: str, media_type: str, *, is_text: bool = False, is_body: bool = False) -> FormatSpec:
    """Return the specification of a mesh-only format. With `is_body` it is a rigid body, always in ROS's axes."""
    axes = "ros" if is_body else None
    return FormatSpec(
        suffix, media_type, supports_points=False, supports_mesh=True, axes=axes, is_rigid_body=is_body, is_text=is_text
    )


FORMATS = {
    "ply": FormatSpec(".ply", supports_mesh=True),
    "pcd": FormatSpec(".pcd"),
    "xyz": FormatSpec(".xyz", "text/plain", is_text=True),
    "npy": FormatSpec(".npy"),
    "glb": FormatSpec(".glb", "model/gltf-binary", supports_mesh=True, axes="gltf"),
    "obj": _describe_mesh_format(".obj", "model/obj", is_text=True),
    "stl": _describe_mesh_format(".stl", "model/stl"),
    "mjcf": _describe_mesh_format(".xml", "application/xml", is_text=True, is_body=True),
    "urdf": _describe_mesh_format(".urdf", "application/zip", is_body=True),
}
FORMAT_BY_SUFFIX = {f".{name}": name for name in FORMATS} | {spec.suffix: name for name, spec in FORMATS.items()}


@dataclass(frozen=True)
class OptionSpec:
    """How the command line and the HTTP query present one dataclass field."""

    default: Any
    type: type | tuple[str, ...]
    """The type of the value that the user gives, or a tuple of the choices."""
    help: str
    metavar: str | None = None


def declare_option(default: Any, value_type: type | tuple[str, ...], help: str, metavar: str | None = None) -> Any:
    """Return a dataclass field that is also an option of s2s-run and of the server. See `OptionSpec` for the rest."""
    return field(default=default, metadata={"option": OptionSpec(default, value_type, help, metavar)})


def parse_color(color: str) -> tuple[int, int, int] | None:
    """Return the sRGB levels of a `color` such as "#a0522d", or None for "auto" and "none". Raises OptionError."""
    if color in ("auto", "none"):
        return None
    if not isinstance(color, str) or not re.fullmatch(r"#?[0-9a-fA-F]{6}", color):
        raise OptionError(f"the color must be auto, none, or six hexadecimal digits as in '#a0522d'; not {color!r}")
    red, green, blue = bytes.fromhex(color.removeprefix("#"))
    return red, green, blue


@dataclass(frozen=True)
class OutputSettings:
    """The format, geometry and placement of an output. Validated on creation.

    A field from `declare_option` is a keyword of `Result`'s methods, an option of s2s-run, and a query parameter.
    """

    format: str = "ply"
    axes: str = declare_option("gltf", AXES, "The axis convention. GLB, MJCF and URDF have a fixed one.")
    size: Size = declare_option(
        None, str, "The longest side (1.2 or 10cm), width,height,depth (1.2,,0.8 leaves one free), or typical.", "SIZE"
    )
    floor: bool = declare_option(False, bool, "Put the lowest point at height zero, and center the footprint.")
    pose: str = declare_option("upright", POSES, "Facing the front, or rotated about the vertical as it was drawn.")
    mesh: bool = declare_option(False, bool, "A closed mesh instead of points, in PLY and GLB.")
    faces: int | None = declare_option(None, int, "A mesh of at most this many triangles.", "COUNT")
    points: int | None = declare_option(None, int, "Sample this many points from the solid's surface.", "COUNT")
    normals: bool = declare_option(False, bool, "Add outward normals.")
    mass: float | None = declare_option(None, float, "The rigid body's mass, in MJCF and URDF.", "KG")
    color: str = declare_option("auto", str, "A mesh's color: auto (the drawing's), none, or as in '#a0522d'.", "COLOR")
    texture: bool = declare_option(False, bool, "A mesh with UVs, and a texture of the drawing's colors and lines.")
    units: str = declare_option("m", UNITS, "The unit of the coordinates, and of a size that names none.")
    stretch: bool = declare_option(False, bool, "Never exchange a size's width and depth, however it distorts.")
    fit_solid: bool = declare_option(False, bool, "Size and place points as the solid is, so they overlay its mesh.")
    name: str | None = declare_option(None, str, "The name of the body or the GLB node.", "NAME")
    static: bool = declare_option(False, bool, "Fix the rigid body to the world.")
    package: str | None = declare_option(None, str, "In URDF, refer to meshes as package://PATH/FILE.", "PATH")

    def __post_init__(self) -> None:
        """Raise OptionError for a value that is out of range, or that the format does not support."""
        check_choice("format", self.format, FORMATS)
        check_choice("axes", self.axes, AXES)
        check_choice("pose", self.pose, POSES)
        check_choice("units", self.units, UNITS)
        convert_size(self.size, self.units)
        _check_range("number of faces", self.faces, Integral, MIN_FACES, MAX_FACES)
        _check_range("number of points", self.points, Integral, 1, MAX_POINTS)
        _check_range("mass", self.mass, Real, MIN_MASS, MAX_MASS, " kilograms")
        format_spec = FORMATS[self.format]
        if self.texture and not format_spec.supports_texture:
            raise OptionError(f"{self.format} stores no texture; use one of: {_list_formats('supports_texture')}")
        if parse_color(self.color) and not (self.is_mesh and format_spec.supports_color):
            raise OptionError(f"a color needs a mesh in one of: {_list_formats('supports_color')}")
        if self.is_mesh and not format_spec.supports_mesh:
            mesh_formats = _list_formats("supports_mesh")
            raise OptionError(f"{self.format} stores only points; for a mesh use one of: {mesh_formats}")
        if self.is_mesh and self.points is not None:
            point_formats = _list_formats("supports_points")
            raise OptionError(
                f"a mesh has no number of points; set its faces, or request points in one of: {point_formats}"
            )
        if self.mass is not None and not format_spec.is_rigid_body:
            raise OptionError(f"{self.format} stores no mass; use one of: {_list_formats('is_rigid_body')}")
        if self.static and not format_spec.is_rigid_body:
            raise OptionError(f"static needs a rigid body; use one of: {_list_formats('is_rigid_body')}")
        if self.units != "m" and not format_spec.supports_units:
            raise OptionError(f"{self.format} is always in meters; for units use: {_list_formats('supports_units')}")
        if self.name is not None and not format_spec.supports_name:
            raise OptionError(f"{self.format} stores no name; use one of: {_list_formats('supports_name')}")
        _check_name(self.name)
        if self.package is not None and self.format != "urdf":
            raise OptionError(f"{self.format} has no package paths; use urdf")
        if self.package is not None and not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", str(self.package)):
            raise OptionError(f"the package must be a name or a path such as my_robot/meshes, not {self.package!r}")

    @property
    def metric_size(self) -> MetricSize:
        """`size`, with its lengths in meters."""
        return convert_size(self.size, self.units)

    @property
    def is_mesh(self) -> bool:
        """Whether the output is a mesh, as opposed to a point cloud."""
        return self.mesh or self.texture or self.faces is not None or not FORMATS[self.format].supports_points

    @property
    def media_type(self) -> str:
        """The media type of the bytes that `Result.encode` returns. Only GLB has a texture without sidecar files."""
        return "application/zip" if self.texture and self.format != "glb" else FORMATS[self.format].media_type

    @property
    def needs_solid(self) -> bool:
        """Whether stage 3 has to run."""
        return self.is_mesh or self.samples_solid or self.fit_solid

    @property
    def samples_solid(self) -> bool:
        """Whether a point cloud is sampled from the solid's surface, as opposed to being the predicted points."""
        return self.points is not None or self.normals

    @property
    def effective_axes(self) -> str:
        """The format's own axis convention if it prescribes one, and otherwise `axes`."""
        return FORMATS[self.format].axes or self.axes


def check_choice(label: str, value: str, choices: Collection[str]) -> None:
    """Raise OptionError unless `value` is one of `choices`. `label` names the option in the message."""
    if value not in choices:
        raise OptionError(f"unknown {label} {value!r}; use one of: {', '.join(choices)}")


def create_scene_settings(settings: OutputSettings) -> OutputSettings:
    """Return the settings of a scene's objects: `settings` for a mesh on the floor, by default of its typical size."""
    if settings.format not in SCENE_FORMATS:
        raise OptionError(f"{settings.format} stores no scene; use mjcf (.xml) or glb")
    return replace(settings, mesh=True, floor=True, size=TYPICAL if settings.size is None else settings.size)


def get_path_format(path: PurePath) -> str:
    """Return the format that the suffix of `path` names, or the bare suffix if it names none."""
    suffix = path.suffix.lower()
    return FORMAT_BY_SUFFIX.get(suffix, suffix[1:])


def sanitize_name(text: str) -> str:
    """Return `text` as a valid value of the setting `name`, with an underscore for each invalid character."""
    return _INVALID_NAME_PATTERN.sub("_", text)[:MAX_NAME_LENGTH] or "model"


def _check_name(name: str | None) -> None:
    """Raise OptionError unless `name` is None or a valid name of a body or a node."""
    if name is not None and (not isinstance(name, str) or sanitize_name(name) != name):
        raise OptionError(
            f"the name must be 1 to {MAX_NAME_LENGTH} characters, with no slash or control character; not {name!r}"
        )


def _check_range(label: str, value: object, number_type: type, minimum: float, maximum: float, unit: str = "") -> None:
    """Raise OptionError, naming `label` and `unit`, unless `value` is None or a `number_type` within the bounds."""
    if value is None or (isinstance(value, number_type) and minimum <= value <= maximum):  # type: ignore[operator]
        return
    prefix = "an integer from " if number_type is Integral else ""
    raise OptionError(f"the {label} must be {prefix}{minimum} to {maximum:.0f}{unit}, not {value}")


def _list_formats(capability: str) -> str:
    """Return the comma-separated names of the formats whose `FormatSpec` field `capability` is true."""
    return ", ".join(name for name, spec in FORMATS.items() if getattr(spec, capability))
