"""The correction of stage 3's camera for a tilted sketch."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from sketch2symm.training.networks.hull_fit import HullFit
from sketch2symm.training.networks.sampling import project_points

SIZE = 128
UPRIGHT = torch.tensor([[[1.4, 0, 0, 0], [0, -1.4, 0, 0], [0, 0, 0, 1]]])
CORNERS = torch.tensor([[[-0.2, -0.5, 0], [0.2, -0.5, 0], [0.2, 0.5, 0], [-0.2, 0.5, 0]]])
BOARD = torch.cartesian_prod(torch.linspace(-0.2, 0.2, 32), torch.linspace(-0.5, 0.5, 64), torch.zeros(1))[None]


def create_tilted_camera(degrees, scale=1.0, shift=0.0):
    """Rotate the upright camera by `degrees` in the image, scale it by `scale`, and move it right by `shift`."""
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return torch.tensor([[cos, -sin, shift], [sin, cos, 0], [0, 0, 1]]).float() @ UPRIGHT


def render_outline(camera):
    """Render the board's outline through `camera` as a sketch (1, 1, S, S)."""
    image, corners = Image.new("L", (SIZE, SIZE)), (project_points(CORNERS, camera)[0] + 1) * SIZE / 2
    ImageDraw.Draw(image).polygon(corners.flatten().tolist(), outline=255, width=2)
    return torch.tensor(np.array(image))[None, None] / 255


@pytest.mark.parametrize(
    "true_camera", [create_tilted_camera(12), create_tilted_camera(-20, 0.9), create_tilted_camera(25, 1.1, 0.03)]
)
def test_fit_aligns_points_with_tilted_sketch(true_camera):
    fitted = HullFit(SIZE)(render_outline(true_camera), BOARD, UPRIGHT)
    before, after = (
        (project_points(CORNERS, camera) - project_points(CORNERS, true_camera)).norm(dim=2).mean()
        for camera in (UPRIGHT, fitted)
    )
    assert before > 0.15 and after < 0.05


@pytest.mark.parametrize("sketch", [render_outline(create_tilted_camera(2, 1.1)), torch.zeros(1, 1, SIZE, SIZE)])
def test_upright_or_blank_sketch_keeps_camera(sketch):
    assert torch.equal(HullFit(SIZE)(sketch, BOARD, UPRIGHT), UPRIGHT)


def test_smoke_beside_upright_sketch_keeps_camera():
    sketch = render_outline(UPRIGHT)
    sketch[..., 2:14, 96:99] = 1
    assert torch.equal(HullFit(SIZE)(sketch, BOARD, UPRIGHT), UPRIGHT)
