"""Write a checkpoint whose weights lie between those of a model and of a model that it was trained from.

This recovers much of what the training forgot, and keeps most of what it added.
"""

from pathlib import Path

import click

from sketch2symm.training.checkpoint import load_model, save_model

_CHECKPOINT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("trained", type=_CHECKPOINT)
@click.argument("initial", type=_CHECKPOINT)
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--stage", "stage_number", type=click.IntRange(1, 3), required=True, help="The stage to average.")
@click.option("--weight", type=click.FloatRange(0, 1), required=True, help="The weight of INITIAL.")
def main(trained: Path, initial: Path, output: Path, stage_number: int, weight: float) -> None:
    """Write `trained` to `output`, with its stage `stage_number` moved toward that of `initial` by `weight`."""
    if output.exists():
        raise click.ClickException(f"{output} exists; name a new file")
    model = load_model(trained)
    initial_state = load_model(initial).stages[stage_number].state_dict()
    for name, tensor in model.stages[stage_number].state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(initial_state[name], weight)
    save_model(model, output)


if __name__ == "__main__":
    main()
