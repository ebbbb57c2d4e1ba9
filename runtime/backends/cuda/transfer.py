"""Copies between a caller's tensors on the GPU and a runner's buffers.

It calls the driver through ctypes, because the `cuda` backend has neither cuda-bindings nor pycuda.
"""

import math
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import addressof, byref, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sketch2symm.runtime.backends.cuda import driver
from sketch2symm.runtime.backends.cuda.capture_lock import CAPTURE_LOCK
from sketch2symm.runtime.dlpack import BorrowedTensor, DeviceTensor
from sketch2symm.runtime.errors import BackendError

_BLOCK_SIZE = 128
# Computes target[n][y][x] = source[n * sample_stride + y * row_stride + x * column_stride] / 255 from uint8 to float32,
# on a grid of (ceil(size / _BLOCK_SIZE), size, N) blocks. The driver compiles it for the GPU.
SCALE_PIXELS_PTX = b"""
.version 6.0
.target sm_50
.address_size 64

.visible .entry scale_pixels(
    .param .u64 target, .param .u64 source,
    .param .s64 sample_stride, .param .s64 row_stride, .param .s64 column_stride, .param .s64 size)
{
    .reg .pred %is_outside;
    .reg .u32 %block, %block_size, %thread, %index, %pixel;
    .reg .s64 %x, %y, %n, %size, %stride, %offset;
    .reg .u64 %address;
    .reg .f32 %ink;

    mov.u32 %block, %ctaid.x;
    mov.u32 %block_size, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %index, %block, %block_size, %thread;
    cvt.s64.u32 %x, %index;
    ld.param.s64 %size, [size];
    setp.ge.s64 %is_outside, %x, %size;
    @%is_outside ret;
    mov.u32 %index, %ctaid.y;
    cvt.s64.u32 %y, %index;
    mov.u32 %index, %ctaid.z;
    cvt.s64.u32 %n, %index;

    ld.param.s64 %stride, [sample_stride];
    mul.lo.s64 %offset, %n, %stride;
    ld.param.s64 %stride, [row_stride];
    mad.lo.s64 %offset, %y, %stride, %offset;
    ld.param.s64 %stride, [column_stride];
    mad.lo.s64 %offset, %x, %stride, %offset;
    ld.param.u64 %address, [source];
    add.s64 %address, %address, %offset;
    ld.u8 %pixel, [%address];
    cvt.rn.f32.u32 %ink, %pixel;
    div.rn.f32 %ink, %ink, 255.0;

    mad.lo.s64 %offset, %n, %size, %y;
    mad.lo.s64 %offset, %offset, %size, %x;
    ld.param.u64 %address, [target];
    mad.lo.s64 %address, %offset, 4, %address;
    st.f32 [%address], %ink;
    ret;
}
"""
# Stores 1 in the uint32 `flag` if any of the `count` floats at `source` is NaN or infinite, with one thread for each.
FLAG_NON_FINITE_PTX = b"""
.version 6.0
.target sm_50
.address_size 64

.visible .entry flag_non_finite(.param .u64 flag, .param .u64 source, .param .u64 count)
{
    .reg .pred %is_outside, %is_finite;
    .reg .u32 %block, %block_size, %thread, %one;
    .reg .u64 %index, %count, %address;
    .reg .f32 %value;

    mov.u32 %block, %ctaid.x;
    mov.u32 %block_size, %ntid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, %block_size, %index;
    ld.param.u64 %count, [count];
    setp.ge.u64 %is_outside, %index, %count;
    @%is_outside ret;

    ld.param.u64 %address, [source];
    mad.lo.u64 %address, %index, 4, %address;
    ld.f32 %value, [%address];
    testp.finite.f32 %is_finite, %value;
    @%is_finite ret;
    ld.param.u64 %address, [flag];
    mov.u32 %one, 1;
    st.u32 [%address], %one;
    ret;
}
"""


class _PrimaryContext:
    """A reference to the primary context of GPU `device`, which lasts until this object is garbage collected."""

    def __init__(self, device: int) -> None:
        self._library = driver.load_driver()
        self._owner_pid = os.getpid()
        self._handle = c_void_p()
        device_handle = c_int()
        with CAPTURE_LOCK.acquire_shared():
            self.call_driver("cuInit", 0)
            self.call_driver("cuDeviceGet", byref(device_handle), device)
            self.call_driver("cuDevicePrimaryCtxRetain", byref(self._handle), device_handle)
        weakref.finalize(self, _release_context, self._library, device_handle, self._owner_pid).atexit = False

    def call_driver(self, function_name: str, *arguments: Any) -> None:
        """Call the driver's `function_name` with `arguments`, and raise a BackendError on a nonzero status."""
        status = getattr(self._library, function_name)(*arguments)
        if status:
            raise BackendError(f"CUDA failed in {function_name}: {driver.get_error_name(self._library, status)}")

    @contextmanager
    def make_current(self) -> Iterator[None]:
        """Make the context current in this thread."""
        with CAPTURE_LOCK.acquire_shared():
            self.call_driver("cuCtxPushCurrent_v2", self._handle)
            try:
                yield
            finally:
                self._library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def free_with_owner(self, owner: object, function_name: str, handle: Any) -> None:
        """Call the driver's `function_name` on `handle` when `owner` is garbage collected."""
        weakref.finalize(owner, self._free_resource, function_name, handle).atexit = False

    def _free_resource(self, function_name: str, handle: Any) -> None:
        """Call `function_name` on `handle` once the GPU is idle: another library's kernel may still be using it."""
        if os.getpid() == self._owner_pid:  # The driver is unusable in a forked child.
            with suppress(BackendError), self.make_current():
                self.call_driver("cuCtxSynchronize")
                self.call_driver(function_name, handle)


def _release_context(library: Any, device_handle: c_int, owner_pid: int) -> None:
    """Release the primary context of `device_handle` through the driver `library`, only in the process `owner_pid`."""
    if os.getpid() == owner_pid:
        with CAPTURE_LOCK.acquire_shared():
            library.cuDevicePrimaryCtxRelease_v2(device_handle)


class TransferStream:
    """A CUDA stream on GPU `device`, with the CUstream `handle`. Any number of threads may use it at once.

    Call `allocate_tensor` inside `make_current()`, and the `enqueue_*` methods inside `run_and_wait()`.
    """

    def __init__(self, device: int) -> None:
        self._device = device
        self._context = _PrimaryContext(device)
        self._call_driver = self._context.call_driver
        self.make_current = self._context.make_current
        self._stream = c_void_p()
        self._flag_lock = threading.Lock()
        with self.make_current():
            self._call_driver("cuStreamCreate", byref(self._stream), c_uint(driver.STREAM_NON_BLOCKING))
            self._context.free_with_owner(self, "cuStreamDestroy_v2", self._stream)
            self._scale_kernel = self._load_kernel(SCALE_PIXELS_PTX, b"scale_pixels")
            self._flag_kernel = self._load_kernel(FLAG_NON_FINITE_PTX, b"flag_non_finite")
            self._flag = self.allocate_tensor((1,), np.uint32)
        self.handle = self._stream.value or 0

    @contextmanager
    def run_and_wait(self) -> Iterator[None]:
        """Make the GPU current, and on exit wait for the work that was enqueued."""
        with self.make_current():
            try:
                yield
            finally:  # Even after an error, no copy may outlast its buffers.
                self._call_driver("cuStreamSynchronize", self._stream)

    def allocate_tensor(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceTensor:
        """Allocate an uninitialized tensor of `shape` and `dtype`, which is freed when it is garbage collected."""
        address = c_uint64()
        byte_count = max(math.prod(shape), 1) * np.dtype(dtype).itemsize  # The driver rejects a size of 0.
        self._call_driver("cuMemAlloc_v2", byref(address), c_size_t(byte_count))
        tensor = DeviceTensor(address.value, shape, np.dtype(dtype), self._device)
        self._context.free_with_owner(tensor, "cuMemFree_v2", address)
        return tensor

    def enqueue_upload(self, target: int, array: np.ndarray) -> None:
        """Enqueue a copy of the contiguous host `array` to the GPU address `target`."""
        source = c_void_p(array.ctypes.data)
        self._call_driver("cuMemcpyHtoDAsync_v2", c_uint64(target), source, c_size_t(array.nbytes), self._stream)

    def enqueue_rows_copy(self, target: DeviceTensor, rows: range, source: int) -> None:
        """Enqueue a copy from the GPU address `source` to `rows` of `target`."""
        row_bytes = math.prod(target.shape[1:]) * target.dtype.itemsize
        address = c_uint64(target.address + rows.start * row_bytes)
        byte_count = c_size_t(len(rows) * row_bytes)
        self._call_driver("cuMemcpyDtoDAsync_v2", address, c_uint64(source), byte_count, self._stream)

    def enqueue_pixel_scaling(self, target: int, sketches: BorrowedTensor, rows: range) -> None:
        """Enqueue the conversion of `rows` of the uint8 `sketches` (N, S, S) to floats in [0, 1] at `target`."""
        size = sketches.shape[1]
        source = sketches.address + rows.start * sketches.strides[0]
        parameters = [c_uint64(target), c_uint64(source), *map(c_int64, sketches.strides), c_int64(size)]
        self._enqueue_kernel(self._scale_kernel, (size, size, len(rows)), parameters)

    def is_finite(self, tensor: DeviceTensor) -> bool:
        """Return whether every value of the float32 `tensor` is finite. Only a flag is copied to the host."""
        value_count = math.prod(tensor.shape)
        if not value_count:
            return True
        flag = np.zeros(1, np.uint32)
        flag_address = c_uint64(self._flag.address)
        parameters = [flag_address, c_uint64(tensor.address), c_uint64(value_count)]
        with self._flag_lock, self.run_and_wait():
            self.enqueue_upload(self._flag.address, flag)
            self._enqueue_kernel(self._flag_kernel, (value_count, 1, 1), parameters)
            target = c_void_p(flag.ctypes.data)
            self._call_driver("cuMemcpyDtoHAsync_v2", target, flag_address, c_size_t(flag.nbytes), self._stream)
        return not flag[0]

    def _load_kernel(self, ptx: bytes, name: bytes) -> c_void_p:
        """Compile the module `ptx`, and return the handle of its kernel `name`."""
        module, kernel = c_void_p(), c_void_p()
        self._call_driver("cuModuleLoadData", byref(module), ptx)
        self._context.free_with_owner(self, "cuModuleUnload", module)
        self._call_driver("cuModuleGetFunction", byref(kernel), module, name)
        return kernel

    def _enqueue_kernel(self, kernel: c_void_p, thread_counts: tuple[int, int, int], parameters: Sequence[Any]) -> None:
        """Enqueue `kernel` with the ctypes `parameters`, on at least `thread_counts` threads along x, y and z."""
        parameter_addresses = (c_void_p * len(parameters))(*map(addressof, parameters))
        block_count = math.ceil(thread_counts[0] / _BLOCK_SIZE)
        dimensions = map(c_uint, (block_count, *thread_counts[1:], _BLOCK_SIZE, 1, 1))
        shared_bytes = c_uint(0)
        self._call_driver("cuLaunchKernel", kernel, *dimensions, shared_bytes, self._stream, parameter_addresses, None)
