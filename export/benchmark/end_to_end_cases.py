"""Cases that time a complete pipeline call or HTTP request on a PNG file, or a complete process."""

import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from sketch2symm.export.benchmark.workload import Runner, Workload, describe_backend
from sketch2symm.runtime import BackendWarning, Pipeline, Result
from sketch2symm.runtime.output.colors import encode_png

_S2S_RUN_SCRIPT = "from sketch2symm.runtime.cli.run import main; main()"


def create_pipeline_runner(workload: Workload, mesh: bool = False) -> Runner:
    """Create a runner that converts a PNG file of `workload` to points, and to a mesh if `mesh`."""
    return _create_result_runner(workload, Result.mesh if mesh else lambda result: result.points)


def create_file_runner(workload: Workload, format: str, category: str | None = None, **settings: Any) -> Runner:
    """Create a runner that converts a PNG file of `workload` to the bytes of a file in `format`, with `settings`.

    With `category`, only that category's sketches are converted.
    """
    return _create_result_runner(workload, lambda result: result.encode(format, **settings), category)


def create_preview_runner(workload: Workload) -> Runner:
    """Create a runner that converts a PNG file of `workload` to the bytes that `s2s-run --preview` writes."""
    return _create_result_runner(workload, lambda result: encode_png(result.preview()))


def _create_result_runner(
    workload: Workload, create_output: Callable[[Result], object], category: str | None = None
) -> Runner:
    """Create a runner that calls `create_output` on the result for a PNG file of `workload`, of `category` if given."""
    png_paths = [path for path in workload.png_paths if category is None or path.stem.endswith(f"-{category}")]
    if not png_paths:
        raise NotImplementedError(f"the workload has no sketch of the category {category}")
    pipeline = _open_pipeline(workload)
    description = describe_backend(pipeline.backend, pipeline.precision)
    return Runner(lambda png_path: create_output(pipeline(png_path)), description, inputs=png_paths)


def _open_pipeline(workload: Workload) -> Pipeline:
    """Load the bundle of `workload` on the default backend."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BackendWarning)  # The report names the selected backend.
        return Pipeline(workload.bundle_directory, threads=workload.threads)


def create_http_runner(workload: Workload, format: str) -> Runner:
    """Create a runner that posts a PNG file of `workload` to a server on loopback, and reads the file in `format`.

    The server runs on a thread of this process, so that the case's peak memory includes it.
    """
    from sketch2symm.runtime.server.app import create_app
    from sketch2symm.runtime.server.listener import create_http_server, open_listener

    pipeline = _open_pipeline(workload)
    listener = open_listener("127.0.0.1", 0)
    address = listener.getsockname()
    threading.Thread(target=create_http_server(create_app(pipeline)).run, args=([listener],), daemon=True).start()

    def post_sketch(png_path: Path) -> bytes:
        """Post `png_path` on a new connection, since the server closes one that is idle while other cases run."""
        with closing(HTTPConnection(*address)) as connection:
            connection.request("POST", f"/v1/points?format={format}", png_path.read_bytes())
            response = connection.getresponse()
            content = response.read()
        if response.status != HTTPStatus.OK:
            raise RuntimeError(f"the server returned status {response.status} for {png_path.name}: {content!r}")
        return content

    return Runner(post_sketch, describe_backend(pipeline.backend, pipeline.precision), inputs=workload.png_paths)


def create_command_runner(workload: Workload, sketch_count: int | None = None) -> Runner:
    """Create a runner that starts `s2s-run` to convert a PNG file of `workload` to an OBJ file.

    With `sketch_count`, it converts a directory of that many copies of the PNG files instead.
    """
    directory = Path(tempfile.mkdtemp(dir=workload.directory))
    input_paths = workload.png_paths
    if sketch_count is not None:
        input_paths = [directory / "sketches"]
        input_paths[0].mkdir()
        for index, png_path in enumerate(islice(cycle(workload.png_paths), sketch_count)):
            shutil.copyfile(png_path, input_paths[0] / f"{index}.png")
    command = [sys.executable, "-c", _S2S_RUN_SCRIPT, "--model", str(workload.bundle_directory), "--format", "obj"]
    if workload.threads is not None:
        command += ["--threads", str(workload.threads)]

    def run_command(input_path: Path) -> None:
        """Run the command on `input_path`, and delete its output."""
        with tempfile.TemporaryDirectory(dir=directory) as output_directory:
            subprocess.run([*command, str(input_path), "-o", output_directory], check=True, capture_output=True)

    return Runner(run_command, "auto", inputs=input_paths)


def create_torch_import_runner(_workload: Workload) -> Runner:
    """Create the reference workload for processes: a Python process that imports PyTorch."""
    return Runner(lambda code: subprocess.run([sys.executable, "-c", code], check=True), "", inputs=["import torch"])
