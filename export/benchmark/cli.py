"""The `s2s-bench` command. Every case's process imports this module, so it must not import large libraries."""

import json
from pathlib import Path

import click

from sketch2symm.export.benchmark.cases import CASES
from sketch2symm.export.benchmark.report import draw_chart, format_report
from sketch2symm.runtime.cli.common import report_errors
from sketch2symm.runtime.cpu_info import count_usable_cores

_FILE = click.Path(dir_okay=False, path_type=Path)
_PRESETS = ("fast", "large", "paper")
_ROUND_COUNT, _THREAD_COUNTS = 12, (1, 2, 4, 8)
_PAPER_ROUND_COUNT, _PAPER_THREAD_COUNTS = 4, (8,)  # A model of that size is never faster with fewer threads.


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--preset",
    type=click.Choice(_PRESETS),
    help="Any but the shipped model's preset gets random weights.  [default: the shipped model]",
)
@click.option("--checkpoint", type=_FILE, help="Time this model instead of a preset.")
@click.option(
    "--row",
    "case_names",
    type=click.Choice([case.name for case in CASES]),
    multiple=True,
    metavar="NAME",
    help="Run only this row; repeat the option for more.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 256),
    multiple=True,
    help="A thread count to time every row with; repeat the option for more.  "
    "[default: 1, 2, 4, 8, or 8 for paper; at most the core count]",
)
@click.option("--rounds", type=click.IntRange(min=1), help="Timing rounds per row.  [default: 12, or 4 for paper]")
@click.option("--gpu", "gpu_only", is_flag=True, help="Run only the rows that use a GPU.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Rows to start at once.  [default: 1]")
@click.option(
    "--start-timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Fail the rows that are not ready this long after the command began.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the tables.")
@click.option("--chart", type=_FILE, help="Also draw the medians in this PNG file.")
def main(
    preset: str | None,
    checkpoint: Path | None,
    case_names: tuple[str, ...],
    threads: tuple[int, ...],
    rounds: int | None,
    gpu_only: bool,
    jobs: int,
    start_timeout: float | None,
    as_json: bool,
    chart: Path | None,
) -> None:
    """Time the backends against PyTorch, ONNX Runtime and OpenVINO, on the same weights and sketches."""
    with report_errors("dev"):
        from sketch2symm.export.benchmark.measure import run_benchmark

        cases = [case for case in CASES if case.name in case_names or (case.is_default and not case_names)]
        if gpu_only:
            cases = [case for case in cases if "gpu" in case.requirements]
        is_paper = preset == "paper"
        default_threads = _PAPER_THREAD_COUNTS if is_paper else _THREAD_COUNTS
        thread_counts = set(threads) or {min(count_usable_cores(), count) for count in default_threads}
        report = run_benchmark(
            preset,
            checkpoint,
            cases,
            sorted(thread_counts),
            rounds or (_PAPER_ROUND_COUNT if is_paper else _ROUND_COUNT),
            on_progress=lambda message: click.echo(f"{message}...", err=True),
            jobs=jobs,
            start_timeout=start_timeout,
        )
        click.echo(json.dumps(report, indent=2) if as_json else format_report(report))
        if not report["rows"]:
            raise click.ClickException("no row could run")
        if chart is not None:
            draw_chart(report, chart)
