"""s2s-run --scene: a page, or several sketches, to one file."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from sketch2symm.runtime.cli.common import print_line
from sketch2symm.runtime.cli.convert import ConvertedSketch, get_job_source, resolve_output_paths, write_outputs
from sketch2symm.runtime.cli.jobs import STREAM, ConversionPlan
from sketch2symm.runtime.cli.report import Report
from sketch2symm.runtime.output.scene import encode_scene
from sketch2symm.runtime.pipeline import Pipeline
from sketch2symm.runtime.request_options import RequestOptions


def convert_scene(
    pipeline: Pipeline, plan: ConversionPlan, options: RequestOptions, report: Report, as_json: bool
) -> None:
    """Write the sources of `plan` as one scene, with `pipeline` and `options`, and print its objects.

    Each skipped object is a failure in `report`. `as_json` selects JSON.
    """
    start_time = time.perf_counter()
    job = plan.jobs[0]
    arguments: dict[str, Any] = {"category": options.category, "rotate": options.rotate}
    if plan.is_single:
        scene = pipeline.infer_scene(get_job_source(job), **arguments)
    else:
        scene = pipeline.compose_scene([job.source for job in plan.jobs], **arguments)
    if job.output == STREAM:
        encoded = encode_scene(scene, None, options.output)
        files = {STREAM: encoded.to_bytes()}
    else:
        encoded = encode_scene(scene, Path(job.output).name, options.output)
        files = resolve_output_paths(job.output, encoded.files)
    write_outputs(plan, replace(job, preview=None), ConvertedSketch(files, {}))
    milliseconds = 1000 * (time.perf_counter() - start_time)

    report.failure_count += len(encoded.errors)
    for error in encoded.errors:
        report.print_warning(f"Error: skipped {error}")
    if as_json:
        paths = {"output": job.output, "side_files": list(files)[1:]}
        summary = {"objects": encoded.objects, "errors": encoded.errors, "ms": round(milliseconds, 2)}
        lines = [json.dumps(paths | summary)]
    else:
        output_name = "standard output" if job.output == STREAM else job.output
        lines = [f"{output_name}: {len(encoded.objects)} objects, {milliseconds:.0f} ms"]
        lines += map(_describe_object, encoded.objects)
    for line in lines:
        print_line(line, err=job.output == STREAM)


def _describe_object(summary: dict[str, Any]) -> str:
    """Return one line about the object with the `summary` from `EncodedScene.objects`."""
    confidence = f"{summary['confidence']:.0%}{', uncertain' if summary['uncertain'] else ''}"
    size = " x ".join(f"{length:.3g}" for length in summary["size"])
    mass = f", {summary['mass']:g} kg" if summary["mass"] else ""
    note = "".join(f"; {summary[key]}" for key in ("doubt", "size_note") if summary[key])
    return f"  {summary['name']}: {summary['category']} ({confidence}), {size} m{mass}{note}"
