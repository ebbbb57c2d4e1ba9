"""The overwrite policy of s2s-data, and output directories that cannot be renamed."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.box_meshes import build_chair, save_mesh
from support.working_directory import read_files

from sketch2symm.training.data.cli import main
from sketch2symm.training.data.store import DataError, open_dataset, open_dataset_writer


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Return a function that builds a small dataset from meshes/ into data/, and returns the command's result."""
    monkeypatch.chdir(tmp_path)
    save_mesh(build_chair(), Path("meshes/chair/a.obj"))
    defaults = [
        "meshes",
        "-o",
        "data",
        "-n",
        "4",
        "--validation-samples",
        "0",
        "--sketch-size",
        "32",
        "--image-size",
        "8",
        "--workers",
        "1",
    ]
    return lambda *arguments: CliRunner().invoke(main, [*defaults, *arguments], catch_exceptions=False)


@pytest.mark.parametrize("change", ["option", "mesh"])
def test_dataset_from_other_input_is_replaced_only_with_force(run_command, change):
    assert [run_command().exit_code, run_command("--workers", "2").exit_code] == [0, 0]
    original_files = read_files("data")
    arguments = ["-n", "1"] if change == "option" else []
    if change == "mesh":
        save_mesh(build_chair(back=0.8, pedestal=True), Path("meshes/chair/a.obj"))
    result = run_command(*arguments)
    assert result.exit_code == 1 and "--force" in result.output
    assert read_files("data") == original_files
    assert [run_command(*arguments, "--force").exit_code, run_command(*arguments).exit_code] == [0, 0]
    assert read_files("data") != original_files


def test_edited_dataset_is_replaced_only_with_force(run_command):
    assert run_command().exit_code == 0
    sketches_path = Path("data/train/sketches.npy")
    np.save(sketches_path, ~np.load(sketches_path))
    edit_time = Path("data/dataset.json").stat().st_mtime + 1  # File timestamps are coarser than this test.
    os.utime(sketches_path, (edit_time, edit_time))
    edited_files = read_files("data")
    result = run_command()
    assert result.exit_code == 1 and "modified" in result.output and "--force" in result.output
    assert read_files("data") == edited_files
    assert [run_command("--force").exit_code, run_command().exit_code] == [0, 0]


def test_mount_point_is_filled_and_refilled(run_command, monkeypatch):
    mount_point = Path("data").resolve()
    (mount_point / "lost+found").mkdir(parents=True)
    rename = os.rename

    def rename_within_mount(source, target):
        source, target = Path(source).resolve(), Path(target).resolve()
        if mount_point in (source, target):
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        if source.is_relative_to(mount_point) != target.is_relative_to(mount_point):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_within_mount)
    for _ in range(2):
        result = run_command()
        assert result.exit_code == 0, result.output
    assert len(open_dataset("data").train) == 4
    assert {path.name for path in mount_point.iterdir()} == {"dataset.json", "lost+found", "meshes.png", "train", "val"}


def test_finished_dataset_is_kept_if_it_cannot_be_published(tmp_path):
    directory = tmp_path / "data"
    with pytest.raises(DataError, match="other than a dataset") as raised:  # noqa: SIM117
        with open_dataset_writer(directory, ["cup"], 8, 4):
            directory.mkdir()
            (directory / "notes.txt").write_text("added during the run")
    assert open_dataset(str(raised.value).rpartition("kept in ")[2]).categories == ("cup",)
