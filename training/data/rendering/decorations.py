"""Strokes that belong to no surface: steam, smoke, light rays, motion lines and cast shadows.

Coordinates are the camera's: the object spans a square from -1 to 1, and y points down.
"""

import numpy as np

from sketch2symm.training.data.mesh import Mesh
from sketch2symm.training.data.rendering import pen
from sketch2symm.training.data.rendering.cameras import Camera
from sketch2symm.training.data.rendering.polylines import Polylines

_STEAM_PROBABILITIES = {"mug": 0.3, "cup": 0.2, "pot": 0.25, "bowl": 0.2, "pan": 0.15, "plate": 0.08, "teapot": 0.25}
_SMOKE_PROBABILITIES = {"house": 0.25, "train": 0.3, "candle": 0.15, "watercraft": 0.06, "stove": 0.08, "tower": 0.06}
_DEFAULT_PLUME_PROBABILITY = 0.02
_RAY_PROBABILITIES = {"lamp": 0.1, "candle": 0.12}
_VEHICLES = frozenset({"airplane", "bicycle", "bus", "car", "train", "truck", "watercraft", "fish"})
_VEHICLE_MOTION_PROBABILITY, _DEFAULT_MOTION_PROBABILITY = 0.07, 0.005


def draw_emissions(
    mesh: Mesh, category: str, camera: Camera, quantile: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Draw the steam, smoke, light rays or motion lines of `mesh` as `camera` sees it, as strokes of shape (n, 2).

    `quantile`, from 0 to 1, selects among them by their probabilities for `category`. Most values select none.
    """
    threshold = _STEAM_PROBABILITIES.get(category, _SMOKE_PROBABILITIES.get(category, _DEFAULT_PLUME_PROBABILITY))
    if quantile < threshold:
        return _draw_plume(mesh, category, camera, rng)
    threshold += _RAY_PROBABILITIES.get(category, 0.0)
    if quantile < threshold:
        return _draw_rays(mesh, camera, rng)
    threshold += _VEHICLE_MOTION_PROBABILITY if category in _VEHICLES else _DEFAULT_MOTION_PROBABILITY
    if quantile < threshold:
        return _draw_motion_lines(mesh, camera, rng)
    return []


def draw_shadow(mesh: Mesh, camera: Camera, silhouette: np.ndarray, rng: np.random.Generator) -> Polylines:
    """Hatch the floor beside the base of `mesh`, outside the bool mask `silhouette` that `camera` sees."""
    heights = mesh.vertices[:, 1]
    base = camera.project_points(mesh.vertices[heights <= heights.min() + 0.1 * np.ptp(heights)])[:, :2]
    low, high = base.min(0), base.max(0)
    length = rng.uniform(0.15, 0.55)
    center = (low + high) / 2 + [rng.choice([-1, 1]) * length * rng.uniform(0.3, 0.8), rng.uniform(0, 0.08)]
    radii = (high - low) / 2 + [length / 2, rng.uniform(0.04, 0.1)]
    angle = rng.normal(0, 0.1) if rng.random() < 0.5 else rng.choice([-1, 1]) * rng.uniform(0.4, 1.1)
    extent = radii.max()
    offsets = np.arange(-extent, extent, rng.uniform(0.05, 0.11))
    steps = np.arange(-extent, extent, pen.SPACING)
    grid = ((steps + 1j * offsets[:, None]) * np.exp(1j * angle)).ravel()
    points = np.column_stack([grid.real, grid.imag])
    is_in_shadow = np.square(points / radii).sum(1) < 1
    points += center
    columns, rows = np.clip((points + 1) * len(silhouette) / 2, 0, len(silhouette) - 1).astype(int).T
    starts = np.arange(len(points)) % len(steps) == 0
    return Polylines(points, starts).select_points(is_in_shadow & ~silhouette[rows, columns])


def _draw_plume(mesh: Mesh, category: str, camera: Camera, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw one to three wavy lines, loops or puffs that rise from `mesh` of `category`, as `camera` sees it."""
    outlet = camera.project_points(_find_outlet(mesh, category, rng))[:, :2]
    low, high = outlet.min(0), outlet.max(0)
    is_steam = category in _STEAM_PROBABILITIES
    origin = np.array([(low[0] + high[0]) / 2, low[1] - rng.uniform(0.03, 0.2)])
    if is_steam and rng.random() < 0.25:  # It starts inside the opening.
        origin[1] = (low[1] + high[1]) / 2
    tilt = rng.normal(0, 0.12) if is_steam else rng.uniform(-1.15, 1.15) * rng.choice([0.4, 1])  # from the vertical
    drift = np.tan(tilt)
    height = rng.uniform(0.35, 1.0) * np.cos(tilt)
    form = rng.choice(["waves", "loops", "puffs"], p=[0.82, 0.12, 0.06] if is_steam else [0.4, 0.28, 0.32])
    if form == "puffs":
        return _draw_puffs(origin, drift, rng)
    count = rng.choice([1, 2, 3], p=[0.15, 0.35, 0.5] if is_steam else [0.6, 0.25, 0.15])
    spacing = max((high[0] - low[0]) * rng.uniform(0.18, 0.33), rng.uniform(0.08, 0.15))
    t = np.linspace(0, 1, 60)
    turn_count = rng.uniform(0.7, 2.4) + (form == "loops")
    amplitude = rng.uniform(0.03, 0.11) * (1 + rng.uniform(-0.3, 0.7) * t)
    phase = rng.uniform(0, 2 * np.pi)
    strokes = []
    for index in range(count):
        angles = 2 * np.pi * turn_count * t + phase + rng.normal(0, 0.3)
        rise = height * rng.uniform(0.8, 1.1) * t
        x = origin[0] + (index - (count - 1) / 2) * spacing + drift * rise + np.cos(tilt) * amplitude * np.sin(angles)
        y = origin[1] - rise - rng.uniform(0, 0.05) + np.sin(tilt) * amplitude * np.sin(angles)
        if form == "loops":
            y -= amplitude * (1 + np.cos(angles))
        strokes.append(np.column_stack([x, y]))
    return strokes


def _find_outlet(mesh: Mesh, category: str, rng: np.random.Generator) -> np.ndarray:
    """Return the vertices of `mesh` that a plume rises from: a spout, a chimney or the top, by `category`."""
    vertices = mesh.vertices
    top, height = vertices[:, 1].max(), np.ptp(vertices[:, 1])
    if category == "teapot" and rng.random() < 0.7:
        return vertices[vertices[:, 2] >= vertices[:, 2].max() - 0.05]
    if category in _SMOKE_PROBABILITIES:
        is_high = (vertices[mesh.faces[:, 0], 1] >= top - 0.25 * height) & (mesh.parts >= 0)
        for part in rng.permutation(np.unique(mesh.parts[is_high]))[:12]:
            part_vertices = vertices[mesh.faces[mesh.parts == part].ravel()]
            width, part_height, depth = np.ptp(part_vertices, axis=0)
            if max(width, depth) < min(0.25, 1.5 * part_height):
                return part_vertices[part_vertices[:, 1] >= part_vertices[:, 1].max() - 0.02]
    return vertices[vertices[:, 1] >= top - 0.06 * height]


def _draw_puffs(origin: np.ndarray, drift: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw growing round or scalloped puffs above `origin`. `drift` is the sideways shift per unit of height."""
    angles = np.linspace(0, 2 * np.pi, 50)
    outline = 1 + (rng.random() < 0.5) * 0.25 * np.abs(np.sin(angles * rng.integers(4, 8) / 2))
    unit_puff = np.column_stack([rng.uniform(1, 1.4) * np.cos(angles), np.sin(angles)]) * outline[:, None]
    radius, rise = rng.uniform(0.04, 0.1), 0.0
    strokes = []
    for _ in range(rng.integers(1, 4)):
        rise += radius
        strokes.append(origin + np.array([drift, -1]) * rise / np.hypot(drift, 1) + radius * unit_puff)
        rise += radius * rng.uniform(1.2, 1.9)
        radius *= rng.uniform(1, 1.45)
    return strokes


def _draw_rays(mesh: Mesh, camera: Camera, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw short strokes that radiate from the top quarter of `mesh`, as `camera` sees it."""
    heights = mesh.vertices[:, 1]
    source = camera.project_points(mesh.vertices[heights >= heights.max() - 0.25 * np.ptp(heights)])[:, :2]
    low, high = source.min(0), source.max(0)
    radii = (high - low) * 0.6 + rng.uniform(0.06, 0.15)
    length, spread = rng.uniform(0.1, 0.3), rng.uniform(0.9, 2.2)
    strokes = []
    for angle in np.linspace(-spread, spread, rng.integers(3, 9)):
        direction = np.array([np.sin(angle), -np.cos(angle)])
        start = (low + high) / 2 + radii * direction
        strokes.append(np.array([start, start + direction * length * rng.uniform(0.7, 1.3)]))
    return strokes


def _draw_motion_lines(mesh: Mesh, camera: Camera, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw two to four parallel strokes that trail behind `mesh`, as `camera` sees it."""
    center, rear = camera.project_points(np.array([[0.0, 0.0, 0.0], [0.0, 0.0, -0.5]]))[:, :2]
    distance = np.hypot(*(rear - center))
    direction = (rear - center) / distance if distance > 0.2 else np.array([rng.choice([-1.0, 1.0]), 0.0])
    normal = np.array([-direction[1], direction[0]])
    offset = ((camera.project_points(mesh.vertices)[:, :2] - center) @ direction).max()
    count, spacing, length = rng.integers(2, 5), rng.uniform(0.08, 0.18), rng.uniform(0.2, 0.5)
    strokes = []
    for index in range(count):
        start = center + direction * (offset + rng.uniform(0.06, 0.18)) + normal * spacing * (index - (count - 1) / 2)
        strokes.append(np.array([start, start + direction * length * rng.uniform(0.6, 1.2)]))
    return strokes
