"""The input and output paths of s2s-run, resolved before anything is written.

No output is an input, and no two inputs share an output.
"""
# Paths are strings in this module: see FileJob.
# ruff: noqa: PTH110, PTH112, PTH113, PTH116, PTH118, PTH119, PTH122, PTH208

import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sketch2symm.runtime.errors import OptionError, SketchError
from sketch2symm.runtime.options import FORMAT_BY_SUFFIX, FORMATS
from sketch2symm.runtime.output.signature import is_signed

STREAM = "-"
PREVIEW_SUFFIX = ".preview.png"
_TEXTURE_NAME_PATTERN = re.compile(r"\.(obj|xml|mjcf)(\.\d+)?\.png$", re.IGNORECASE)
_STROKES_PATTERN = re.compile(
    rb"^[^\[{]*\[\s*(\[\s*\]\s*,\s*)*\[\s*[\[{]"  # A list of lists of points.
    rb'|^[^\[{]*\[\s*\{.*?"(points|paths|x)"\s*:\s*\['  # A list of stroke objects.
    rb'|"strokes"\s*:\s*\[',
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class FileJob:
    """The paths of one conversion, as strings: a Path takes ten times the memory. `-` is standard input or output."""

    source: str
    output: str
    preview: str | None


@dataclass(frozen=True)
class ConversionPlan:
    """All jobs of one run."""

    jobs: list[FileJob]
    format: str
    is_single: bool
    """Whether the arguments are one sketch, as opposed to a directory or a list."""
    force: bool
    notes: list[str]
    """Messages about skipped files, and about outputs whose names were lengthened."""
    errors: list[tuple[str, SketchError]]
    """The arguments that yield no sketch, each with its error."""
    input_file_ids: frozenset[tuple[int, int]]
    """The (device, inode) of each input file."""

    @property
    def writes_to_stdout(self) -> bool:
        """Whether the output goes to standard output."""
        return bool(self.jobs) and self.jobs[0].output == STREAM

    def is_input(self, path: Path) -> bool:
        """Return whether `path` is an input. Compares inodes, so links and case folding do not hide a match."""
        return _get_file_id(path) in self.input_file_ids

    def check_not_input(self, path: Path) -> None:
        """Raise OptionError if `path` is an input."""
        if self.is_input(path):
            raise OptionError(f"{path} is an input and would be overwritten; name another output with -o")


def plan_conversion(
    arguments: Sequence[str], output: str | None, format: str | None, *, preview: bool, force: bool, scene: bool
) -> ConversionPlan:
    """Resolve the sketch `arguments` into jobs. The other parameters are the command's options."""
    is_single = len(arguments) == 1 and (arguments[0] == STREAM or not os.path.isdir(arguments[0]))
    if STREAM in arguments and not is_single:
        raise OptionError("standard input contains one sketch; give - alone")
    if output is None:
        output = STREAM if arguments[0] == STREAM else ""
    notes: list[str] = []
    sources, errors = _collect_sources(_exclude_previews(arguments, notes), notes)
    file_ids = [_get_file_id(0 if source == STREAM else source) for source in sources]
    if scene:
        if not _is_file_output(output, is_single=True):
            output = os.path.join(output, f"scene{FORMATS[format or 'mjcf'].suffix}")
        format = _resolve_format(output, format, default="mjcf")
        output_paths = [output] * len(sources)
    elif _is_file_output(output, is_single):
        if not is_single:
            raise OptionError(f"several sketches cannot share the output {output}; give -o a directory, or add --scene")
        format = _resolve_format(output, format)
        output_paths = [output]
    else:
        format = format or "ply"
        output_paths = _derive_output_paths(sources, output, FORMATS[format].suffix, notes)
    jobs = [
        FileJob(source, output_path, _derive_preview_path(source, output_path) if preview else None)
        for source, output_path in zip(sources, output_paths, strict=True)
    ]
    input_file_ids = frozenset(filter(None, file_ids))
    return ConversionPlan(jobs, format, is_single, force, notes, errors, input_file_ids)


def _exclude_previews(arguments: Sequence[str], notes: list[str]) -> list[str]:
    """Return `arguments` without the previews of an earlier run, which `*.png` matches. Appends to `notes`."""
    previews = {path for path in arguments if path.endswith(PREVIEW_SUFFIX) and is_signed(Path(path))}
    if previews == set(arguments):
        raise OptionError(f"{arguments[0]} is a preview that s2s-run wrote, not a sketch")
    if previews:
        notes.append(f"skipped {len(previews)} that are previews from an earlier run: {min(previews)}")
    return [path for path in arguments if path not in previews]


def _collect_sources(arguments: Sequence[str], notes: list[str]) -> tuple[list[str], list[tuple[str, SketchError]]]:
    """Expand the directories in `arguments`. Return the distinct sources, and the errors. Appends to `notes`."""
    sources_by_absolute_path: dict[str, str] = {}
    errors = []
    for argument in arguments:
        is_directory = argument != STREAM and os.path.isdir(argument)
        try:
            sources = _list_sketches(argument, notes) if is_directory else [argument]
        except SketchError as error:
            errors.append((argument, error))
            continue
        for source in sources:
            is_texture = _TEXTURE_NAME_PATTERN.search(source) and is_signed(Path(source))  # From an earlier run.
            if not is_texture or list(arguments) == [source]:
                sources_by_absolute_path.setdefault(str(Path(source).absolute()), source)
    return list(sources_by_absolute_path.values()), errors


def _list_sketches(directory: str, notes: list[str]) -> list[str]:
    """Return the paths of the sketches directly in `directory`. Appends a count of the other entries to `notes`."""
    try:
        names = sorted(os.listdir(directory))
    except OSError as error:
        raise SketchError(f"{directory}: {error.strerror}") from error
    output_suffixes = (PREVIEW_SUFFIX, ".mtl", *FORMAT_BY_SUFFIX)
    sketch_paths: list[str] = []
    skipped_paths: list[str] = []
    for name in names:
        if name.startswith(".") or name.endswith(output_suffixes):
            continue
        path = os.path.join(directory, name)
        if _is_sketch_file(path):
            sketch_paths.append(path)
        else:
            skipped_paths.append(path)
    if skipped_paths:
        notes.append(
            f"skipped {len(skipped_paths)} in {directory} that are neither images nor strokes: {skipped_paths[0]}"
        )
    if not sketch_paths:
        raise SketchError(f"{directory}: there is no image or stroke file directly in this directory")
    return sketch_paths


def _is_sketch_file(path: str) -> bool:
    """Return whether the directory entry `path` is an image or a stroke file. A broken link counts, to be reported."""
    if os.path.exists(path) and not os.path.isfile(path):  # Reading a pipe would block indefinitely.
        return False
    return _contains_strokes(path) if _get_suffix(path) == ".json" else _has_sketch_suffix(path)


def _contains_strokes(path: str) -> bool:
    """Return whether the JSON file at `path` starts like strokes. Image directories often contain JSON labels too."""
    try:
        with Path(path).open("rb") as file:
            header = file.read(65536)
    except OSError:
        return True  # The loader reports the error.
    return _STROKES_PATTERN.search(header.replace(b"\0", b"")) is not None  # ASCII in UTF-16 has zero bytes.


def _is_file_output(output: str, is_single: bool) -> bool:
    """Return whether `output` is a file, not a directory. An unknown suffix means a file only if `is_single`."""
    if output == STREAM:
        return True
    if not os.path.basename(output) or os.path.isdir(output):
        return False
    suffix = _get_suffix(output)
    return os.path.exists(output) or suffix in FORMAT_BY_SUFFIX or (is_single and bool(suffix))


def _resolve_format(output: str, format: str | None, default: str = "ply") -> str:
    """Return the format for the file `output`, or `default`. Raises OptionError if its suffix is not `format`'s."""
    suffix = _get_suffix(output)
    suffix_format = FORMAT_BY_SUFFIX.get(suffix)
    if suffix_format and format not in (None, suffix_format):
        raise OptionError(f"{output} does not match --format {format}; change one of them")
    # A sketch's name after -o is a mistake, as when the shell expands `-o *.png`, and would overwrite the sketch.
    if _has_sketch_suffix(output) or (suffix and not suffix_format and format is None):
        suffixes = ", ".join(spec.suffix for spec in FORMATS.values())
        raise OptionError(f"cannot write {output}; end it in {suffixes}, or in / for a directory")
    return format or suffix_format or default


def _derive_output_paths(sources: list[str], directory: str, suffix: str, notes: list[str]) -> list[str]:
    """Return a distinct path in `directory`, ending in `suffix`, for each of `sources`. Appends to `notes`."""
    stems = _derive_unique_stems(sources)
    paths = [os.path.join(directory, stem + suffix) for stem in stems]
    lengthened_paths = [
        path
        for source, stem, path in zip(sources, stems, paths, strict=True)
        if stem != _strip_suffix(_get_source_name(source))
    ]
    if lengthened_paths:
        notes.append(
            f"{len(lengthened_paths)} sketches share a name, so their outputs' names are longer: {lengthened_paths[0]}"
        )
    return paths


def _derive_preview_path(source: str, output_path: str) -> str:
    """Return the preview's path: beside `output_path`, or named after `source` if the output is a stream."""
    return _strip_suffix(_get_source_name(source) if output_path == STREAM else output_path) + PREVIEW_SUFFIX


def _derive_unique_stems(sources: list[str]) -> list[str]:
    """Return a stem for each of `sources`: `chair`; on a collision `chair.png`, `dir-chair.png`, `dir-chair.png-2`."""
    stems = [_strip_suffix(_get_source_name(source)) for source in sources]
    for get_longer_stem in (_get_source_name, _get_qualified_name):
        counts = Counter(map(_fold_name, stems))
        for index, source in enumerate(sources):
            if counts[_fold_name(stems[index])] > 1:
                stems[index] = get_longer_stem(source)
    used_keys = set(map(_fold_name, stems))
    occurrences = Counter[str]()
    for index, stem in enumerate(stems):
        key = _fold_name(stem)
        occurrences[key] += 1
        if occurrences[key] > 1:
            while f"{key}-{occurrences[key]}" in used_keys:
                occurrences[key] += 1
            stems[index] = f"{stem}-{occurrences[key]}"
            used_keys.add(f"{key}-{occurrences[key]}")
    return stems


def _has_sketch_suffix(path: str) -> bool:
    """Return whether `path` has the suffix of an input format."""
    from sketch2symm.runtime.sketch import SUFFIXES  # Deferred, so that --help does not load NumPy.

    return _get_suffix(path) in SUFFIXES


def _fold_name(name: str) -> str:
    """Return `name` without differences of case and Unicode normalization, which Windows and macOS ignore."""
    return unicodedata.normalize("NFD", name).casefold()


def _get_source_name(source: str) -> str:
    """Return the file name of `source`, or "sketch" for standard input."""
    return "sketch" if source == STREAM else os.path.basename(source)


def _get_qualified_name(source: str) -> str:
    """Return the file name of `source`, prefixed with its directory's name."""
    return f"{Path(source).resolve().parent.name}-{_get_source_name(source)}"


def _get_suffix(path: str) -> str:
    """Return the suffix of `path` in lower case."""
    return os.path.splitext(path)[1].lower()


def _strip_suffix(path: str) -> str:
    """Return `path` without its suffix."""
    return os.path.splitext(path)[0]


def _get_file_id(file: str | Path | int) -> tuple[int, int] | None:
    """Return the (device, inode) of `file`, a path or a descriptor, or None unless it is a regular file."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
