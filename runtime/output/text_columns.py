"""Formatting of numeric arrays as text. A column is an array of byte strings, whose NUL bytes are padding."""

from functools import cache, lru_cache

import numpy as np

_MIN_EXPONENT, _MAX_EXPONENT = -4, 2  # The decimal exponents of the values that `format_floats` formats by lookup.


def format_rows(row_format: bytes, rows: np.ndarray) -> bytes:
    """Format each of `rows` with the printf-style `row_format`, in one call. numpy.savetxt makes one call per row."""
    return row_format * len(rows) % tuple(rows.ravel().tolist())


def format_values(value_format: bytes, values: np.ndarray) -> np.ndarray:
    """Return a column with each of `values` (N,) in the printf-style `value_format`."""
    return np.array(format_rows(value_format + b"\n", values).splitlines(), np.bytes_)


def format_indices(prefix: bytes, indices: np.ndarray) -> np.ndarray:
    """Return `prefix` and the decimal number, counted from 1, of each of the zero-based `indices`."""
    table_size = 1 << int(indices.max(initial=0)).bit_length()
    return _create_index_table(prefix, table_size).take(indices, mode="wrap")


def format_floats(values: np.ndarray) -> np.ndarray:
    """Return each of the float32 `values` as a space and nine significant digits, which round-trip every float32.

    The digits are looked up three at a time, which is several times faster than printf.
    """
    magnitudes = np.abs(values).astype(np.float64).ravel()
    is_regular = (magnitudes >= 10.0**_MIN_EXPONENT) & (magnitudes < 10.0 ** (_MAX_EXPONENT + 1))
    magnitudes[~is_regular] = 1
    exponent_indices = (np.log10(magnitudes) - _MIN_EXPONENT + 1e-12).astype(np.int32)
    scales = 10.0 ** (8 - np.arange(_MIN_EXPONENT, _MAX_EXPONENT + 1))
    mantissas = np.rint(magnitudes * scales.take(exponent_indices)).astype(np.int32)
    high, middle = mantissas // 1_000_000, mantissas // 1000
    leading_words, middle_words, low_words = _create_digit_tables()
    words = leading_words.take((2 * exponent_indices + (values < 0).ravel()) * 1000 + high, axis=0)
    words[:, 1] |= middle_words.take(middle - 1000 * high) | low_words.take(mantissas - 1000 * middle)
    strings = words.view("S16").ravel()
    strings[~is_regular] = format_values(b" %.9g", values.ravel()[~is_regular])
    return strings.reshape(values.shape)


def join_columns(keyword: bytes, columns: list[np.ndarray]) -> bytes:
    """Return one line for each row of `columns`: `keyword`, followed by that row's strings."""
    fields = [np.array(keyword), *columns, np.array(b"\n")]
    records = np.empty(len(columns[0]), [(f"field{index}", field.dtype) for index, field in enumerate(fields)])
    for index, field in enumerate(fields):
        records[f"field{index}"] = field
    return records.tobytes().translate(None, b"\0")


@lru_cache(16)
def _create_index_table(prefix: bytes, size: int) -> np.ndarray:
    """Return a column of `prefix` and each number from 1 to `size`, in a multiple of 8 bytes, which is fast to copy."""
    column = format_values(prefix + b"%d", np.arange(1, size + 1))
    return column.astype(f"S{-(-column.itemsize // 8) * 8}")


@cache
def _create_digit_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the parts of a 16-byte number as uint64 words, for each value of three digits.

    The first table (N, 2) has bytes 0 to 9, by exponent and sign. The others (1000,) have bytes 10 to 12 and 13 to 15.
    """
    digits = np.arange(1000)
    leading = [
        format_values(b" %s%%#.%df" % (sign, 2 - exponent), digits * 10.0 ** (exponent - 2)).astype("S16")
        for exponent in range(_MIN_EXPONENT, _MAX_EXPONENT + 1)
        for sign in (b"", b"-")
    ]
    triples = format_values(b"%03d", digits).astype("S8").view("<u8")
    return np.concatenate(leading).view("<u8").reshape(-1, 2), triples << np.uint64(16), triples << np.uint64(40)
