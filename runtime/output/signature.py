"""File signatures, which distinguish an unmodified output of this package from any other file.

Each output contains a checksum of itself, in a field that its readers ignore.
"""

import re
import struct
import zlib
from pathlib import Path

SIGNATURE_PLACEHOLDER = "sketch2symm 00000000"
"""An encoder puts this in a comment within the first kilobyte. `sign_content` replaces the digits."""
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"

_SIGNATURE_PATTERN = re.compile(rb"sketch2symm ([0-9a-f]{8})")
_SEARCH_BYTES = 1024
_MAX_FILE_BYTES = 1 << 31  # The limit of an ONNX file, which is the largest output.
_PNG_HEADER_END = 33
# NPY has no comments. The checksum's bits are the last 32 bytes of the header's padding: a space for 0, a tab for 1.
_NPY_MAGIC = b"\x93NUMPY"
_NPY_BITS_START, _NPY_BITS_END = 95, 127  # The header of an (N, 3) or (N, 6) array is 128 bytes, ending in a newline.
_BITS_TO_WHITESPACE = bytes.maketrans(b"01", b" \t")
# XYZ has no header. The checksum is appended as decimals of the last number, which changes by less than 1e-9.
_XYZ_TRAILER = b"00%010d\n"


def sign_content(content: bytes) -> bytes:
    """Return `content` with its signature. It is a PNG, an NPY, a file with the placeholder, or lines of decimals."""
    checksum = zlib.crc32(content)
    if content.startswith(_PNG_MAGIC):
        return content[:_PNG_HEADER_END] + _encode_png_chunk(checksum) + content[_PNG_HEADER_END:]
    if content.startswith(_NPY_MAGIC):
        return _replace_npy_padding(content, checksum)
    match = _SIGNATURE_PATTERN.search(content, 0, _SEARCH_BYTES)
    if match:
        return b"%s%08x%s" % (content[: match.start(1)], checksum, content[match.end(1) :])
    return content[:-1] + _XYZ_TRAILER % checksum


def is_signed(path: Path) -> bool:
    """Return whether the file at `path` is exactly as `sign_content` returned it."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            return False
        content = path.read_bytes()
    except OSError:
        return False
    return sign_content(remove_signature(content)) == content


def remove_signature(content: bytes) -> bytes:
    """Return the input of `sign_content`, assuming that `content` is its output."""
    if content.startswith(_PNG_MAGIC):
        return content[:_PNG_HEADER_END] + content[_PNG_HEADER_END + len(_encode_png_chunk(0)) :]
    if content.startswith(_NPY_MAGIC):
        return _replace_npy_padding(content, 0)
    match = _SIGNATURE_PATTERN.search(content, 0, _SEARCH_BYTES)
    if match:
        return content[: match.start()] + SIGNATURE_PLACEHOLDER.encode() + content[match.end() :]
    return content[: -len(_XYZ_TRAILER % 0)] + b"\n"


def _replace_npy_padding(content: bytes, checksum: int) -> bytes:
    """Return the NPY file `content` with `checksum` in its header's padding. A checksum of 0 is plain padding."""
    padding = f"{checksum:032b}".encode().translate(_BITS_TO_WHITESPACE)
    return content[:_NPY_BITS_START] + padding + content[_NPY_BITS_END:]


def _encode_png_chunk(checksum: int) -> bytes:
    """Return a PNG tEXt chunk that contains `checksum`."""
    chunk = b"tEXtSoftware\0sketch2symm %08x" % checksum
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
