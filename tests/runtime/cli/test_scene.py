"""s2s-run --scene, and the options of one body."""

import json
import shutil
from pathlib import Path

import pytest
import trimesh
from PIL import Image

BOX_STROKES = [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]] for x in (0, 2)]


def test_page_matches_library_output(run_cli, pipeline):
    Path("page.json").write_text(json.dumps(BOX_STROKES))
    report = json.loads(run_cli("page.json", "--scene", "--format", "glb", "--category", "chair", "--json").stdout)
    assert [summary["name"] for summary in report["objects"]] == ["chair", "chair_2"]
    assert Path(report["output"]).read_bytes() == pipeline.infer_scene("page.json", category="chair").encode("glb")


def test_unreadable_sketch_in_directory_costs_only_itself(run_cli):
    Path("room").mkdir()
    for name in ("seat.png", "seat.jpg", "seat_2.png"):
        shutil.copy("chair.png", f"room/{name}")
    Path("room/broken.png").write_bytes(b"not an image")
    completed = run_cli("room", "--scene", "-o", "room.glb", status=1)
    assert "skipped" in completed.stderr and "broken.png" in completed.stderr
    assert sorted(trimesh.load("room.glb").graph.nodes_geometry) == ["seat", "seat_2", "seat_3"]


def test_doubt_of_object_is_printed(run_cli):
    image = Image.open("chair.png")
    image.save("pages.tiff", save_all=True, append_images=[image])
    assert "only the first was read" in run_cli("pages.tiff", "--scene", "--format", "glb").stdout


def test_scene_does_not_replace_user_file(run_cli):
    Path("scene.xml").write_text("<mujoco/>")
    assert "--force" in run_cli("chair.png", "--scene", status=1).stderr
    assert Path("scene.xml").read_text() == "<mujoco/>"


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        (["--scene", "-o", "room.stl"], "stores no scene", 1),
        (["--scene", "--preview"], "--preview", 2),
        (["other.png", "--format", "mjcf", "--name", "seat"], "several outputs one name", 1),
    ],
)
def test_conflicting_options_are_rejected(run_cli, arguments, message, status):
    assert message in run_cli("chair.png", *arguments, status=status).stderr
