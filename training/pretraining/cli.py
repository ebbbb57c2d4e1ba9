"""The s2s-pretrain command."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import click

from sketch2symm.runtime.cli.common import print_line, redirect_library_messages, report_errors
from sketch2symm.runtime.cpu_info import count_usable_cores
from sketch2symm.training.pretraining.config import PretrainingConfig

if TYPE_CHECKING:
    from sketch2symm.training.trainer import Progress

_PATH = click.Path(path_type=Path)
_POSITIVE = click.FloatRange(0, 1e6, min_open=True)
_RATE = click.FloatRange(0, 1, min_open=True)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("meshes", metavar="[MESH_DIRECTORY]...", type=_PATH, nargs=-1)
@click.option("-o", "--output", "checkpoint", type=_PATH, required=True, help="The checkpoint to write.")
@click.option("--drawings", type=_PATH, multiple=True, help="People's drawings, as for s2s-data. Repeatable.")
@click.option("--preset", type=click.Choice(["fast", "large"]), show_default="fast, or the checkpoint's")
@click.option("--from", "start_from", type=_PATH, help="A checkpoint to start from, or 'shipped'.")
@click.option("--allow-forgetting", is_flag=True, help="Proceed if the data lacks a category that you added to --from.")
@click.option("--teacher", type=_PATH, help="The --from checkpoint or an ancestor, whose clouds are distilled.")
@click.option(
    "--focus",
    type=(str, _POSITIVE),
    multiple=True,
    metavar="CATEGORY FACTOR",
    help="Sample this category's procedural shapes FACTOR times as often, without --teacher. Repeatable.",
)
@click.option(
    "--first-stage",
    type=click.IntRange(1, 3),
    default=1,
    help="Keep the earlier stages of --from unchanged: faster steps.",
)
@click.option("--minutes", type=_POSITIVE, default=PretrainingConfig.minutes, help="Total time, without start-up.")
@click.option("--save-minutes", type=_POSITIVE, default=PretrainingConfig.save_minutes, help="Time between saves.")
@click.option("--validation-samples", type=click.IntRange(1), default=PretrainingConfig.validation_samples)
@click.option("--batch-size", type=click.IntRange(16), default=PretrainingConfig.batch_size)
@click.option("--rate", type=_RATE, default=PretrainingConfig.rate, help="Peak learning rate.")
@click.option("--pool", "gigabytes", type=_POSITIVE, default=PretrainingConfig.gigabytes, help="Sample buffer, in GB.")
@click.option(
    "--workers", type=click.IntRange(1), show_default="all cores but one", help="Sample-generating processes."
)
@click.option("--compile", "compiled", is_flag=True, help="Compile the networks: a slower start, faster steps.")
@click.option("--no-bridge", is_flag=True, help="Ablation: no sketch-to-image stage.")
@click.option("--licence", metavar="NAME", help="The licence to record in the model. By default none is recorded.")
def main(workers: int | None, focus: Iterable[tuple[str, float]], **options: Any) -> None:
    """Train all three stages together on a GPU. Run the same command again to resume it.

    Samples are generated during training, procedurally and from each MESH_DIRECTORY, laid out as for s2s-data.
    """
    with report_errors("train"), redirect_library_messages(lambda text: print_line(text, err=True)):
        from sketch2symm.training.checkpoint import SHIPPED
        from sketch2symm.training.pretraining.run import pretrain

        options |= {name: SHIPPED for name in ("start_from", "teacher") if options[name] == Path("shipped")}
        config = PretrainingConfig(workers=workers or max(1, count_usable_cores() - 1), focus=dict(focus), **options)
        _print_progress(pretrain(config))
        click.echo(config.checkpoint)


def _print_progress(steps: Iterable["Progress"]) -> None:
    """At each save in `steps`, print the median loss since the previous save and the metrics of each sample source."""
    total_losses = []
    for progress in steps:
        total_losses.append(sum(progress.losses.values()))
        if not progress.saved:
            continue
        print_line(f"{progress.minutes:.1f} min, step {progress.step:,}, loss {median(total_losses):.3f}", err=True)
        total_losses.clear()
        metrics_by_source = defaultdict(list)
        for key, value in progress.validation.items():
            source, name = key.split("/")
            metrics_by_source[source].append(f"{name} {value:.3f}")
        for source, metrics in metrics_by_source.items():
            print_line(f"  {source}: {', '.join(metrics)}", err=True)
