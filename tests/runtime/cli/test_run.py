import io
import json
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.bundles import make_tiny_image
from support.working_directory import parse_json_lines, read_files, write_sketches

from sketch2symm.runtime import Pipeline
from sketch2symm.runtime.backends.lifecycle import Backend
from sketch2symm.runtime.sketch import read_sketch

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits and terminals")


def test_default_output_is_ply_in_working_directory(run_cli, infer_points):
    write_sketches("far/my.sofa.png")
    line = run_cli("far/my.sofa.png").stdout
    assert line.startswith("my.sofa.ply: ") and " ms on cpu fp32 (as requested)" in line
    assert Path("my.sofa.ply").read_bytes().endswith(infer_points("far/my.sofa.png").tobytes())


@pytest.mark.parametrize(
    ("arguments", "path", "prefix"),
    [
        (["-o", "new/a.PCD"], "new/a.PCD", b"# sketch2symm"),
        (["-o", "out", "--format", "npy"], "out/chair.npy", b"\x93NUMPY"),
        (["-o", "v1.2/"], "v1.2/chair.ply", b"ply"),
        (["-o", "a.bin", "--format", "glb"], "a.bin", b"glTF"),
    ],
)
def test_output_option_selects_path_and_format(run_cli, arguments, path, prefix):
    run_cli("chair.png", *arguments)
    assert set(read_files()) == {"chair.png", path}
    assert read_files()[path].startswith(prefix)


def test_placement_category_preview_and_json_options_apply(run_cli):
    flags = ["--axes", "ros", "--size", "2", "--floor", "--category", "lamp", "--preview", "--json"]
    (record,) = parse_json_lines(run_cli("chair.png", "-o", "out/a.npy", *flags))
    points = np.load(record["output"])
    assert points[:, 2].min() == 0
    assert np.ptp(points[:, 1]) == pytest.approx(2)
    assert (record["category"], record["backend"], record["axes"], record["points"]) == ("lamp", "cpu", "ros", 2048)
    with Image.open(record["preview"]) as image:
        assert all(panel.std() > 10 for panel in np.array_split(np.asarray(image.convert("L"))[:-48], 3, axis=1))


def test_glb_reports_that_axes_have_no_effect(run_cli):
    assert "--axes unity has no effect" in run_cli("chair.png", "--format", "glb", "--axes", "unity").stderr


def patch_scores(monkeypatch, *scores):
    """Make the model return `scores` for its last categories, and zero for the others."""
    original_run = Backend.run

    def run_with_scores(*arguments, **settings):
        outputs = original_run(*arguments, **settings)
        if "scores" in outputs:
            outputs["scores"][:] = 0
            outputs["scores"][0, -len(scores) :] = scores
        return outputs

    monkeypatch.setattr(Backend, "run", run_with_scores)


def test_low_score_lists_candidates_unless_category_is_given(run_cli, monkeypatch):
    patch_scores(monkeypatch, 0.4, 0.1, 0.3, 0.2)
    warning = run_cli("chair.png").stderr
    assert "table (40%), watercraft (30%), other (20%)" in warning and "--category only if" in warning
    assert run_cli("chair.png", "--category", "chair").stderr == ""


def test_low_total_score_does_not_suggest_category(run_cli, monkeypatch):
    patch_scores(monkeypatch, 0.02, 0)
    warning = run_cli("chair.png").stderr
    assert "none of the model's categories" in warning and "--category" not in warning


def test_other_category_does_not_suggest_category(run_cli, monkeypatch):
    patch_scores(monkeypatch, 0.1, 0.9)
    completed = run_cli("chair.png")
    assert "other (90%)" in completed.stdout and "no name" in completed.stderr and "--category" not in completed.stderr
    assert "no name for 1 of" in run_cli(".").stderr
    assert parse_json_lines(run_cli("chair.png", "--category", "other", "--json"))[0]["category"] == "other"


def test_stdout_contains_only_the_cloud(run_cli, infer_points):
    completed = run_cli("-", "--format", "npy", input=Path("chair.png").read_bytes())
    stream = io.BytesIO(completed.stdout_bytes)
    assert_array_equal(np.load(stream), infer_points("chair.png"))
    assert stream.read() == b""
    assert set(read_files()) == {"chair.png"}


def test_directory_can_be_converted_in_place_twice(run_cli):
    write_sketches("in/a.png", "in/B.JPG", "in/.hidden.png", "in/deeper/c.png")
    for _ in range(2):
        completed = run_cli("in", "-o", "in", "--preview")
        assert "2 of 2 written" in completed.stdout
        assert "skipped 1" in completed.stderr
    assert {name for name in read_files("in") if "pl" in name or "prev" in name} == {
        *("a.ply", "a.preview.png", "B.ply", "B.preview.png")
    }


def test_colliding_stems_get_distinct_outputs(run_cli, infer_points):
    names = [
        "x/a.png",
        "x/a.jpg",
        "x/a.png.gif",
        "y/A.png",
        "z/y/a.png",
        "x/b.png",
        "y/caf\xe9.png",
        "x/cafe\u0301.gif",
    ]
    write_sketches(*names)
    written = parse_json_lines(run_cli("x", "y", "z/y", "x/b.png", "-o", "out", "--format", "npy", "--json"))
    assert len(written) == len({name.casefold() for name in read_files("out")}) == len(names)
    assert "b.npy" in read_files("out")
    for record in written:
        assert_allclose(np.load(record["output"]), infer_points(record["input"]), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["picture.ply"], "is an input"),
        (["chair.png", "-o", "same.ply"], "is an input"),
        (["chair.png", "-o", "chair.png", "--format", "ply"], "cannot write"),
        (["-o", "chair.png", "chair.preview.png"], "cannot write"),
        (["chair.png", "-o", "a.fbx"], ".ply, .pcd"),
        (["chair.png", "-o", "a.ply", "--format", "npy"], "does not match"),
        (["chair.png", "picture.ply", "-o", "a.ply"], "give -o a directory"),
        ([".", "-o", "-"], "give -o a directory"),
        (["-", "chair.png"], "alone"),
        (["chair.png", "--size", "nan"], "meters"),
        (["chair.png", "--size", "1,2"], "width, height and depth"),
        (["chair.png", "--rotate", "inf"], "degrees"),
        (["chair.png", "--points", "1000000000"], "number of points"),
        (["chair.png", "--mesh", "--format", "xyz"], "only points"),
        (["chair.png", "-o", "strokes.json", "--format", "ply"], "cannot write"),
        (["chair.png", "--category", "dog"], "airplane"),
        (["chair.png", "--model", "."], "not a bundle"),
        (["absent\n.png"], "absent"),
        (["empty"], "no image"),
    ],
)
def test_invalid_arguments_print_one_line_and_change_nothing(run_cli, arguments, message):
    write_sketches("picture.ply", "chair.preview.png")
    os.link("chair.png", "same.ply")
    Path("empty").mkdir()
    before = read_files()
    (line,) = run_cli(*arguments, status=1).stderr.splitlines()
    assert message in line
    assert read_files() == before


def test_preview_never_overwrites_input(run_cli):
    write_sketches("chair.preview.png")
    before = read_files()
    run_cli("chair.png", "chair.preview.png", "--preview", status=1)
    assert read_files().items() > before.items()


@linux_only
def test_invalid_files_fail_individually_under_memory_limit(run_cli, run_subprocess):
    write_sketches("in/a.png", "in/z.png", "in/blocked.png", "in/\udcff\x1b.png")
    valid_png = Path("chair.png").read_bytes()
    for name, content in {"empty": b"", "cut": valid_png[: len(valid_png) // 2], "text": b"words"}.items():
        Path(f"in/{name}.png").write_bytes(content)
    Image.new("L", (300, 300), 255).save("in/blank.png")
    Image.new("1", (12_000, 11_000)).save("in/huge.png", compress_level=1)
    Path("out/blocked.ply").mkdir(parents=True)
    Path("out/cut.ply").write_bytes(b"earlier")
    completed = run_subprocess("in", "-o", "out")
    assert completed.returncode == 1
    errors = [line for line in completed.stderr.splitlines() if line.startswith("Error")]
    for name, line in zip(["blank", "blocked", "cut", "empty", "huge", "text"], errors, strict=True):
        assert line.startswith("Error: ") and name in line
    assert set(read_files("out")) == {"a.ply", "z.ply", "\udcff\x1b.ply", "cut.ply"}
    assert read_files("out")["cut.ply"] == b"earlier"


@linux_only
def test_failed_write_keeps_previous_output(run_cli, run_subprocess):
    run_cli("chair.png")
    before = read_files()
    completed = run_subprocess(
        "chair.png", "--size", "2", before="resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    )
    assert (completed.returncode, completed.stderr) == (1, "Error: cannot write chair.ply: File too large\n")
    assert read_files() == before


@linux_only
def test_full_stdout_is_an_error(run_subprocess):
    with Path("/dev/full").open("wb") as full:
        completed = run_subprocess("chair.png", "-o", "-", stdout=full)
    assert (completed.returncode, completed.stderr) == (
        1,
        "Error: cannot write to standard output: No space left on device\n",
    )


@linux_only
def test_broken_onnxruntime_install_prints_one_line_with_hint(run_subprocess):
    completed = run_subprocess("chair.png", before="sys.modules['onnxruntime'] = type(sys)('onnxruntime')")
    assert completed.returncode == 1
    assert completed.stderr.count("\n") == 1 and "pip uninstall -y onnxruntime onnxruntime-gpu" in completed.stderr


def test_terminal_gets_progress_bar_and_no_binary_output(run_subprocess):
    write_sketches("in/a.png", "in/b.png")
    controller, terminal = os.openpty()
    try:
        assert "terminal" in run_subprocess("chair.png", "-o", "-", stdout=terminal).stderr
        assert run_subprocess("in", stderr=terminal).returncode == 0
        assert b"2/2" in os.read(controller, 4096)
    finally:
        os.close(controller)
        os.close(terminal)


@linux_only
def test_run_has_low_memory_few_imports_and_no_home_directory_writes(run_subprocess, tmp_path):
    """ONNX Runtime's telemetry, when on, keeps its device identifier there."""
    home = tmp_path / "home"
    home.mkdir()
    report = (
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], *sys.modules))"
    )
    environment = {"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    completed = run_subprocess("chair.png", "-o", "chair.stl", before=report, env=environment)
    kilobytes, *modules = completed.stdout.splitlines()[-1].split()
    assert int(kilobytes) < 200_000
    assert "onnxruntime" in modules
    assert not {"torch", "onnx", "scipy", "cuda", "tensorrt", "tensorrt_rtx", "fastapi"} & set(modules)
    assert "sketch2symm.runtime.backends.cuda.driver" not in modules
    assert not list(home.iterdir())


@linux_only
def test_files_are_written_when_stdout_is_closed(run_subprocess):
    write_sketches("in/a.png", "in/b.png")
    reader, writer = os.pipe()
    os.close(reader)
    disconnected = run_subprocess("in", "-o", "piped", "--json", stdout=writer)
    cloud = run_subprocess("chair.png", "-o", "-", stdout=writer)
    os.close(writer)
    closed = run_subprocess("in", "-o", "closed", "--category", "car", preexec_fn=lambda: os.close(1))
    assert [(completed.returncode, completed.stderr) for completed in (disconnected, closed, cloud)] == [
        (0, ""),
        (0, ""),
        (1, ""),
    ]
    assert set(read_files("piped")) == set(read_files("closed")) == {"a.ply", "b.ply"}


@linux_only
@pytest.mark.parametrize(("stream", "arguments"), [(0, ["-", "-o", "a.ply"]), (1, ["chair.png", "-o", "-"])])
def test_closed_data_stream_prints_one_line(run_subprocess, stream, arguments):
    completed = run_subprocess(*arguments, preexec_fn=lambda: os.close(stream))
    assert (completed.returncode, completed.stderr.count("\n"), "is closed" in completed.stderr) == (1, 1, True)


def test_report_names_model(run_cli, pipeline):
    (record,) = parse_json_lines(run_cli("chair.png", "--json"))
    assert (record["model"], record["bundle"]) == (pipeline.bundle.manifest.model_hash, pipeline.bundle.name)
    assert all(pipeline.bundle.name in run_cli(sketch).stdout for sketch in ("chair.png", "."))


def test_library_log_record_goes_to_stderr(run_cli, monkeypatch):
    original_init = Pipeline.__init__

    def init_with_log_record(*arguments, **settings):
        logging.getLogger("sketch2symm").warning("building engines")
        original_init(*arguments, **settings)

    monkeypatch.setattr(Pipeline, "__init__", init_with_log_record)
    completed = run_cli("chair.png", "--json")
    assert (completed.stderr, len(parse_json_lines(completed))) == ("Note: building engines\n", 1)


def test_directory_scan_selects_only_stroke_json(run_cli, pipeline):
    strokes = [[[0, 0], [0, 9]], [[0, 5], [4, 5], [4, 9]]]
    Path("list.json").write_text(json.dumps(strokes, indent=2), "utf-16")
    Path("wrapped.JSON").write_text(json.dumps({"strokes": strokes}), "utf-8-sig")
    Path("xy.json").write_text(json.dumps([[{"x": x, "y": y} for x, y in stroke] for stroke in strokes]))
    Path("labels.json").write_text(json.dumps([{"name": "chair", "box": [[0, 0], [1, 1]]}]))
    completed = run_cli(".", "-o", "out", "--format", "npy")
    assert "skipped 1" in completed.stderr and set(read_files("out")) == {
        "chair.npy",
        "list.npy",
        "wrapped.npy",
        "xy.npy",
    }
    for name in ("list", "wrapped", "xy"):
        assert_allclose(np.load(f"out/{name}.npy"), pipeline(strokes).points, atol=1e-6)


def test_directory_scan_selects_stroke_objects(run_cli):
    strokes = [[[0, 0], [0, 9]], [[0, 5], [4, 5], [4, 9]], [[0, 0], [4, 1], [4, 5]]]
    named_points = [[{"x": x, "y": y, "time": 0} for x, y in stroke] for stroke in strokes]
    layouts = {
        "named": [{"penColor": "black", "points": points} for points in named_points],
        "paths": [{"drawMode": True, "paths": points} for points in named_points],
        "pairs": [{"x": 0, "y": 0, "points": stroke} for stroke in strokes],
        "flat": [{"tool": "pen", "points": np.ravel(stroke).tolist()} for stroke in strokes],
        "axes": [{"x": [x for x, _ in stroke], "y": [y for _, y in stroke]} for stroke in strokes],
    }
    for name, layout in layouts.items():
        Path(f"{name}.json").write_text(json.dumps(layout))
    Path("labelme.json").write_text(json.dumps({"shapes": [{"label": "chair", "points": strokes[2]}]}))
    completed = run_cli(".", "-o", "out", "--format", "npy")
    assert "skipped 1" in completed.stderr
    assert set(read_files("out")) == {f"{name}.npy" for name in ["chair", *layouts]}


@pytest.mark.skipif(".avif" not in Image.registered_extensions(), reason="this Pillow has no AVIF")
def test_directory_scan_selects_avif(run_cli):
    make_tiny_image().save("photo.avif", speed=10)
    run_cli(".")
    assert "photo.ply" in read_files()


def test_rotate_option_rotates_sketch(run_cli, infer_points):
    make_tiny_image().transpose(Image.Transpose.ROTATE_90).save("sideways.png")
    run_cli("sideways.png", "--rotate", "90", "-o", "a.npy")
    assert np.abs(infer_points("sideways.png") - infer_points("chair.png")).max() > 1e-3
    assert_allclose(np.load("a.npy"), infer_points("chair.png"), atol=1e-6)


def test_doubt_is_reported_even_with_category(run_cli, monkeypatch):
    monkeypatch.setattr("sketch2symm.runtime.pipeline.read_sketch", lambda *a: replace(read_sketch(*a), doubt="two"))
    assert "Warning: ./chair.png: two" in run_cli(".", "--category", "car").stderr
    (record,) = parse_json_lines(run_cli("chair.png", "--json"))
    assert (record["doubt"], record["uncertain"]) == ("two", True)
