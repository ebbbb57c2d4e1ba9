import numpy as np
import pytest
import torch
from support.graphs import list_op_types

from sketch2symm.calibration.graph.execution import run_graphs
from sketch2symm.calibration.graph.ir import Graph
from sketch2symm.calibration.graph.passes.fp16 import convert_to_fp16, convert_to_fp32
from sketch2symm.calibration.graph.passes.splats import lower_splats
from sketch2symm.export.tracing import trace_stage
from sketch2symm.training.networks.sampling import Splat
from sketch2symm.training.networks.stage import StageModule

CELL_CENTERS = torch.tensor([-0.75, -0.25, 0.25, 0.75])


class SplatStage(StageModule):
    """Splats 300 points onto two grids with four cells per axis."""

    def __init__(self, axis_count):
        """Declare the tensors for grids with `axis_count` axes."""
        super().__init__({"positions": (axis_count, 300), "weights": (2, 300)}, {"grid": (2, *[4] * axis_count)})
        self.splat = Splat()

    def forward(self, positions, weights):
        """Return the grids of `weights` at `positions`."""
        return (self.splat(positions, weights, CELL_CENTERS),)


def test_splat_distributes_point_over_neighboring_cells():
    grid = Splat()(torch.tensor([[[-0.625], [0.75]]]), torch.tensor([[[8.0]]]), CELL_CENTERS)[0, 0]
    assert grid.tolist() == [[0, 0, 0, 6], [0, 0, 0, 2], [0] * 4, [0] * 4]


@pytest.mark.parametrize("axis_count", [2, 3])
@pytest.mark.parametrize("via_fp16", [False, True])
def test_scatter_matches_splat_inside_and_outside_grid(axis_count, via_fp16):
    stage = SplatStage(axis_count)
    rng = np.random.default_rng(0)
    inputs = {name: rng.standard_normal((1, *shape), np.float32) for name, shape in stage.inputs.items()}
    model = trace_stage(stage)
    if via_fp16:
        model = convert_to_fp32(Graph(convert_to_fp16(Graph(model), ())))
    model = lower_splats(model)
    assert "MatMul" not in list_op_types(model)
    (expected,) = stage(*map(torch.from_numpy, inputs.values()))
    np.testing.assert_allclose(run_graphs([model], [inputs])[0]["grid"], expected, atol=1e-5)


@pytest.mark.parametrize(("axis_count", "weight_count"), [(2, 2), (3, 1)])
def test_scatter_in_training_equals_matrix_product(axis_count, weight_count):
    positions = torch.rand(2, axis_count, 50) * 3 - 1.5  # Some are outside the grid.
    weights = torch.randn(2, weight_count, 50)
    expected = Splat().eval()(positions, weights, CELL_CENTERS)
    torch.testing.assert_close(Splat().train()(positions, weights, CELL_CENTERS), expected)
