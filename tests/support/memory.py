"""Measurements of memory growth on Linux, for tests that look for leaks."""

import ctypes
import gc
import mmap
import sys
from pathlib import Path

from sketch2symm.runtime import Pipeline

HAS_MALLINFO2 = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "mallinfo2")
_MALLINFO2_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
_WARMUP_CALL_COUNT = 1000  # The interpreter's attribute cache takes this long to fill.


class _MallocStatistics(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [(name, ctypes.c_size_t) for name in _MALLINFO2_FIELDS.split()]


def measure_resident_megabytes():
    """Return this process's resident memory in megabytes."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def measure_allocated_bytes():
    """Return the size of this process's live `malloc` blocks. With PYTHONMALLOC=malloc, they include every object."""
    get_statistics = ctypes.CDLL(None).mallinfo2
    get_statistics.restype = _MallocStatistics
    gc.collect()
    statistics = get_statistics()
    return statistics.uordblks + statistics.hblkhd


def measure_pipeline_growth(model, sketch, call_count):
    """Run `model` on `sketch` `call_count` times, and return the growth in allocated bytes and resident megabytes."""
    with Pipeline(model, backend="cpu", threads=1) as pipeline:
        for _ in range(_WARMUP_CALL_COUNT):
            pipeline(sketch)
        allocated_bytes, resident_megabytes = measure_allocated_bytes(), measure_resident_megabytes()
        for _ in range(call_count):
            pipeline(sketch)
        return measure_allocated_bytes() - allocated_bytes, measure_resident_megabytes() - resident_megabytes
