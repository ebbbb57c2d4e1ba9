"""The MJCF encoder. A body's joint, geoms and assets are named BODY/PART, and a body's name contains no slash."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.output.colors import encode_png, get_sidecar_name, index_uvs
from sketch2symm.runtime.output.rigid_body import RigidBody
from sketch2symm.runtime.output.xml_text import format_numbers, format_rgba, serialize_xml

_VISUAL_ATTRIBUTES = {"type": "mesh", "contype": "0", "conaffinity": "0", "group": "2"}
_COLLISION_GROUP = "3"  # The viewer hides this group.
_VISUAL_DIGIT_COUNT = 5


class MjcfBuilder:
    """An MJCF file, to which bodies are added."""

    def __init__(self, model_name: str, file_name: str) -> None:
        """Start the model `model_name` with no bodies. The names of its sidecar files derive from `file_name`."""
        self._file_name = file_name
        self._root = Element("mujoco", model=model_name)
        # The bodies come first, because they are the part that users edit and the assets are long lists of numbers.
        self._world = SubElement(self._root, "worldbody")
        self._assets = SubElement(self._root, "asset")
        self._sidecar_files: dict[str, bytes] = {}

    def add_floor(self, half_extent: float) -> None:
        """Add a light, and an unbounded floor plane that is drawn `half_extent` meters from the origin."""
        size = format_numbers([half_extent, half_extent, half_extent / 10], 3)
        SubElement(self._world, "geom", name="floor", type="plane", size=size, rgba="0.8 0.8 0.8 1")
        position = format_numbers([half_extent, 0, 2 * half_extent], 3)
        SubElement(self._world, "light", name="sun", pos=position, dir="-1 0 -2", directional="true")

    def add_body(self, body: RigidBody, position: Sequence[float] | np.ndarray = (0, 0, 0)) -> None:
        """Add `body` with its origin at `position`."""
        quaternion = format_numbers([np.cos(body.yaw / 2), 0, 0, np.sin(body.yaw / 2)])
        element = SubElement(self._world, "body", name=body.link_name, pos=format_numbers(position), quat=quaternion)
        if not body.is_static:
            SubElement(element, "freejoint", name=f"{body.name}/joint")
        SubElement(
            element,
            "inertial",
            pos=format_numbers(body.center_of_mass),
            mass=format_numbers(body.mass),
            fullinertia=format_numbers(list(body.inertia.values())),
        )
        for index, (color, mesh) in enumerate(body.visual_parts):
            self._add_visual_geom(element, f"{body.name}/visual{index}", color, mesh)
        for index, (lower, upper) in enumerate(body.boxes):
            name = f"{body.name}/box{index}"
            center, half_extents = format_numbers((lower + upper) / 2), format_numbers((upper - lower) / 2)
            SubElement(element, "geom", name=name, type="box", pos=center, size=half_extents, group=_COLLISION_GROUP)
        for index, hull in enumerate(body.hulls):
            name = f"{body.name}/hull{index}"
            SubElement(element, "geom", name=name, type="mesh", mesh=name, group=_COLLISION_GROUP)
            self._add_mesh_asset(name, vertex=format_numbers(hull.vertices), face=format_numbers(hull.faces))

    def encode_files(self) -> dict[str, bytes]:
        """Return the unsigned contents by file name: the MJCF file, followed by any textures."""
        return {self._file_name: serialize_xml(self._root)} | self._sidecar_files

    def _add_visual_geom(self, body_element: Element, name: str, color: np.ndarray, mesh: Mesh) -> None:
        """Add a geom that shows `mesh` in `color` to `body_element`. The geom and its assets are called `name`."""
        geom = SubElement(body_element, "geom", {"name": name} | _VISUAL_ATTRIBUTES, mesh=name, rgba=format_rgba(color))
        vertices, faces, attributes = mesh.vertices, mesh.faces, {}
        if mesh.texture is not None:
            # An inline mesh has one UV per vertex, so its vertices are split at the seams.
            uvs, uv_indices = index_uvs(mesh)
            keys, faces = np.unique(mesh.faces.astype(np.int64) * len(uvs) + uv_indices, return_inverse=True)
            vertices = mesh.vertices[keys // len(uvs)]
            attributes["texcoord"] = format_numbers(uvs[keys % len(uvs)] * [1, -1] + [0, 1], _VISUAL_DIGIT_COUNT)
            texture_count = len(self._sidecar_files)
            image_name = get_sidecar_name(self._file_name, f".{texture_count}.png" if texture_count else ".png")
            self._sidecar_files[image_name] = encode_png(mesh.texture)
            SubElement(self._assets, "texture", name=name, type="2d", file=image_name)
            SubElement(self._assets, "material", name=name, texture=name)
            geom.set("material", name)
        vertex_text = format_numbers(vertices, _VISUAL_DIGIT_COUNT)
        self._add_mesh_asset(name, vertex=vertex_text, face=format_numbers(faces), **attributes)

    def _add_mesh_asset(self, name: str, **attributes: str) -> None:
        """Add the mesh asset `name` with the XML `attributes`."""
        SubElement(self._assets, "mesh", {"name": name} | attributes)
