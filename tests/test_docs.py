"""The manual's commands and Python blocks run in order on each page, and its links resolve."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
import trimesh

from sketch2symm.runtime.bundle import SHIPPED
from sketch2symm.training import checkpoint
from sketch2symm.training.data.build import build_dataset
from sketch2symm.training.data.plan import Recipe
from sketch2symm.training.data.procedural.shapes import GENERATORS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
ENTRY_POINTS = {
    entry_point.name: entry_point
    for entry_point in entry_points(group="console_scripts")
    if entry_point.name.startswith("s2s-")
}
# These need a GPU, gated data, a download or many minutes, or never return. Only their options are checked.
PARSE_ONLY_PATTERN = re.compile(
    r"--backend (tensorrt|cuda)|--bundle|BUNDLE|shapenet|paper|\$run|s2s-serve|s2s-bench|s2s-train(?!.*--from)"
    r"|--compile|s2s-pretrain"
)
# A later option overrides an earlier one, so appending these only reduces a command's workload.
WORKLOAD_OVERRIDES = {
    "s2s-data": "-n 24 --validation-samples 8 --workers 1",
    "s2s-train": "--steps 4 --batch-size 8",
    "s2s-export": "--sketches 8",
    "s2s-calibrate": "--count 16",
    "s2s-eval": "--limit 1",
}
# The pages that run without `-m slow`.
FAST_PAGES = {"README.md", "docs/input.md", "docs/output.md", "docs/running.md"}
LONGEST_PAGES = {"docs/calibration.md", "docs/export.md", "docs/training.md"}


def get_page_name(page):
    """Return the path of `page` relative to the repository."""
    return page.relative_to(ROOT).as_posix()


def get_page_marks(page):
    """Return the pytest marks of the test that runs the examples of `page`."""
    if get_page_name(page) in LONGEST_PAGES:
        return [pytest.mark.slow, pytest.mark.run_first]
    return [] if get_page_name(page) in FAST_PAGES else [pytest.mark.slow]


def read_code_blocks(page):
    """Return the (language, source) of each fenced block of the Markdown file `page`."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def read_commands(page):
    """Return the s2s-* command lines in the code blocks of `page`."""
    text = "".join(body for language, body in read_code_blocks(page) if language != "python").replace("\\\n", "")
    return [line.strip() for line in re.findall(r"(?:^ *|/bin/)(s2s-[^#\n]*)", text, re.MULTILINE)]


def read_python_source(page):
    """Return the concatenated Python blocks of `page`."""
    return "".join(body for language, body in read_code_blocks(page) if language == "python")


@pytest.fixture
def working_directory(tmp_path):
    """Return a directory with the files that the manual's examples assume."""
    sketches = ROOT / "examples" / "sketches"
    for directory in ("examples/sketches", "sketches", "my-sketches"):
        shutil.copytree(sketches, tmp_path / directory)
    for file in ("chair.png", "sketch.png", "guitar.png", "table.png", "page.png"):
        shutil.copy(sketches / "chair.png", tmp_path / file)
    for directory in ("mine", "bundle", "examples/web", "meshes/guitar", "drawings/images/chair", "ours", "theirs"):
        (tmp_path / directory).mkdir(parents=True)
    for directory in ("mine", "bundle"):
        shutil.copytree(SHIPPED, tmp_path / directory, dirs_exist_ok=True)
    shutil.copytree(sketches, tmp_path / "drawings/images/chair", dirs_exist_ok=True)
    rng = np.random.default_rng(0)
    for index in range(3):
        mesh = GENERATORS["other"](rng)
        trimesh.Trimesh(mesh.vertices, mesh.faces).export(tmp_path / f"meshes/guitar/{index}.obj")
    for directory in ("ours", "theirs"):
        np.save(tmp_path / directory / "cloud.npy", rng.uniform(-0.5, 0.5, (2048, 3)))
    return tmp_path


def assert_command_succeeds(working_directory, command):
    """Run `command`, a shell line or an argument list, in `working_directory` with a separate cache."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(working_directory / "cache")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    process = subprocess.run(
        command, shell=isinstance(command, str), cwd=working_directory, env=environment, capture_output=True
    )
    assert process.returncode == 0 and b"Traceback" not in process.stderr, f"{command}\n{process.stderr.decode()}"


@pytest.mark.parametrize("page", [page for page in PAGES if read_commands(page)], ids=get_page_name)
def test_documented_options_parse(page):
    for line in read_commands(page):
        command, *arguments = shlex.split(re.split(r" [<>|] ", line)[0])
        parser = ENTRY_POINTS[command].load()
        context = parser.make_context(command, [], resilient_parsing=True)
        context.resilient_parsing = False
        _, unparsed_arguments, _ = parser.make_parser(context).parse_args(arguments)
        assert not unparsed_arguments, line


@pytest.mark.skipif(sys.platform == "win32", reason="the manual's commands are for a POSIX shell")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=get_page_marks(page), id=get_page_name(page))
        for page in PAGES
        if read_python_source(page) or any(not PARSE_ONLY_PATTERN.search(line) for line in read_commands(page))
    ],
)
def test_page_examples_run(page, working_directory):
    lines = [line for line in read_commands(page) if not PARSE_ONLY_PATTERN.search(line)]
    if any("--data" in line for line in lines):
        build_dataset(working_directory / "data", Recipe(samples=16, validation_samples=16))
    for directory in ("runs/model", "runs/mine"):
        if not any(f"-o {directory}" in line for line in lines):
            (working_directory / directory).mkdir(parents=True)
            shutil.copy(checkpoint.SHIPPED, working_directory / directory / "model.safetensors")
    for line in lines:
        line = re.sub(r"--check\b", "--check --backend cpu", line)  # TensorRT fails the check without a GPU.
        if line.startswith("s2s-export --checkpoint"):
            line += " --no-engines"  # The engines double the time, and the export of the shipped model builds them.
        assert_command_succeeds(
            working_directory,
            line if "--predicted" in line else f"{line} {WORKLOAD_OVERRIDES.get(line.split()[0], '')}",
        )
    if read_python_source(page):
        assert_command_succeeds(working_directory, [sys.executable, "-c", read_python_source(page)])


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, anchor
