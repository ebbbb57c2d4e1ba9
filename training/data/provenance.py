"""Records a dataset's input files and options, so that `s2s-data` replaces it only for the same input."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sketch2symm.runtime.files import write_file
from sketch2symm.runtime.overwrite import check_same_origin
from sketch2symm.training.data.store import METADATA_NAME, check_destination


def compute_input_hash(options: Any, output_directory: Path) -> str:
    """Hash the dataclass `options`, and the name, size and modification time of each file under its paths.

    The location of an input directory does not count, and neither does `output_directory` if it is inside one.
    """
    digest = hashlib.sha256()
    for name, value in asdict(options).items():
        for item in value if isinstance(value, tuple | list) else [value]:
            entries = _list_files(item, {output_directory.resolve()}) if isinstance(item, Path) else [item]
            digest.update(name.encode())
            for entry in entries:
                digest.update(ascii(entry).encode())
    return digest.hexdigest()


def check_dataset_overwrite(directory: Path, input_hash: str) -> None:
    """Raise OverwriteError if `directory` contains a dataset that was edited, or has another `input_hash`."""
    check_destination(directory)  # --force would not help with other files, so they are reported first.
    metadata_path = directory / METADATA_NAME
    if metadata_path.exists():
        existing_hash = None
        with suppress(ValueError, AttributeError):
            existing_hash = json.loads(metadata_path.read_bytes()).get("input_hash")
        check_same_origin(directory, existing_hash, input_hash, "a dataset from other files or options")
        completion_time = metadata_path.stat().st_mtime_ns  # `record_input_hash` writes this file last.
        if any(modification_time > completion_time for _, _, modification_time in _list_files(directory, set())):
            check_same_origin(directory, None, input_hash, "a dataset whose files were modified")


def record_input_hash(directory: Path, input_hash: str) -> None:
    """Add `input_hash` to the metadata of the dataset in `directory`."""
    metadata_path = directory / METADATA_NAME
    metadata = json.loads(metadata_path.read_bytes()) | {"input_hash": input_hash}
    write_file(metadata_path, (json.dumps(metadata, indent=2) + "\n").encode())


def _list_files(root: Path, skipped_directories: set[Path]) -> Iterator[tuple[str, int, int]]:
    """Yield the relative path, size and modification time of each visible file under `root`, in a fixed order.

    Links are followed. Each directory is added to `skipped_directories` when it is visited, which ends link cycles.
    """
    for directory, subdirectory_names, file_names in os.walk(root, followlinks=True):
        resolved_directory = Path(directory).resolve()
        if resolved_directory in skipped_directories:
            subdirectory_names.clear()
            continue
        skipped_directories.add(resolved_directory)
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not name.startswith("."))
        for name in sorted(name for name in file_names if not name.startswith(".")):
            path = Path(directory, name)
            with suppress(OSError):  # The readers report a file that cannot be read.
                status = path.stat()
                yield path.relative_to(root).as_posix(), status.st_size, status.st_mtime_ns
