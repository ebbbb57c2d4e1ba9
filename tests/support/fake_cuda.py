"""A simulated GPU, and fakes for cuda-bindings and pycuda that drive it.

It is stricter than a real one: queued work happens only at a synchronization, fresh memory contains NaN, and a call
without a current context, a copy from unpinned memory or a second free is an assertion error.
"""

import ctypes
import enum
import importlib.machinery
import sys
import threading
import types
from contextlib import suppress

import numpy as np

from sketch2symm.runtime.backends.cuda import driver
from sketch2symm.runtime.backends.libraries import CUDA_LIBRARIES


def view_memory(address, shape):
    """Return a float32 array of `shape` at `address`. The simulated GPU's memory is the host's."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)


class FaultError(Exception):
    """Raised by a call for which `should_fail` returns True."""


class SimulatedGpu:
    """Logs each call's name in `calls`, and fails those for which `should_fail(name)` is True."""

    def __init__(self):
        self.description = driver.GpuInfo("Simulated GPU", (8, 9))
        self.cuda_version = (13, 0)
        self.calls = []
        self.should_fail = lambda name: False
        self.live = {}  # handle -> resource type
        self.retain_count = 0
        self.captured_work = None
        self._memory = {}  # handle -> (array, size)
        self._queue = []
        self._graphs = {}
        self._thread = threading.local()

    @property
    def context_depth(self):
        """Return the number of contexts that this thread has pushed."""
        return getattr(self._thread, "context_depth", 0)

    def record_call(self, name, *, needs_context=True):
        """Log the call `name`, and raise FaultError if it should fail. `needs_context` requires a current context."""
        assert self.context_depth or not needs_context, f"{name} with no current context"
        self.calls.append(name)
        if self.should_fail(name):
            raise FaultError(name)

    def push_context(self):
        """Push the primary context in this thread."""
        self.record_call("push", needs_context=False)
        self._thread.context_depth = self.context_depth + 1

    def pop_context(self):
        """Pop a context in this thread."""
        assert self.context_depth
        self.calls.append("pop")
        self._thread.context_depth -= 1

    def create(self, resource_type, size=4):
        """Create a live resource of `resource_type` over `size` bytes, and return its 256-byte aligned address."""
        self.record_call(f"create {resource_type}")
        assert size > 0
        block = np.full(size + 256, 0xFF, np.uint8)
        handle = block.ctypes.data + -block.ctypes.data % 256
        self._memory[handle] = (block, size)
        self.live[handle] = resource_type
        return handle

    def destroy(self, resource_type, handle):
        """Destroy `handle`, which must be a live resource of `resource_type`."""
        assert self.context_depth and self.live.pop(handle) == resource_type
        self.calls.append(f"destroy {resource_type}")

    def contains_range(self, resource_type, address, size):
        """Return whether `size` bytes at `address` lie within one live resource of `resource_type`."""
        blocks = (handle for handle, live_type in self.live.items() if live_type == resource_type)
        return any(start <= address and address + size <= start + self._memory[start][1] for start in blocks)

    def submit_work(self, name, stream, work):
        """Queue the function `work` on `stream` as the call `name`, or add it to the capture in progress."""
        assert self.live[stream] == "stream"
        self.record_call(name)
        queue = self._queue if self.captured_work is None else self.captured_work
        queue.append(work)

    def enqueue_copy(self, name, stream, target, source, size):
        """Queue a copy of `size` bytes from `source` to `target` on `stream`. `name` is "upload" or "download"."""
        host, device = (source, target) if name == "upload" else (target, source)
        assert self.contains_range("pinned", host, size) and self.contains_range("memory", device, size)
        self.submit_work(name, stream, lambda: ctypes.memmove(target, source, size))

    def synchronize(self):
        """Execute the queued work."""
        assert self.captured_work is None, "synchronized while capturing"
        queue, self._queue = self._queue, []
        self.record_call("synchronize")
        for work in queue:
            work()

    def start_capture(self):
        """Start recording submitted work instead of queuing it."""
        self.record_call("begin capture")
        self.captured_work = []

    def finish_capture(self):
        """Stop recording, and return the handle of a graph with the recorded work."""
        captured_work, self.captured_work = self.captured_work, None
        graph = self.create("graph")
        self._graphs[graph] = captured_work
        return graph

    def create_executable(self, graph):
        """Instantiate `graph`, and return the executable's handle."""
        assert self.live[graph] == "graph"
        executable = self.create("executable")
        self._graphs[executable] = self._graphs[graph]
        return executable

    def launch_graph(self, executable, stream):
        """Queue the work of `executable` on `stream`."""
        assert self.live[executable] == "executable"
        self.submit_work("launch", stream, lambda: [work() for work in self._graphs[executable]])


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2


class CUstreamCaptureMode(enum.IntEnum):
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


def _return_status_tuple(result_count):
    """Make a method return (status, result) as cuda-bindings does, or (status,) if `result_count` is 0."""

    def wrap_method(method):
        """Wrap `method`, keeping its signature for inspection."""

        def call_method(self, *arguments):
            """Call the method with `arguments`. A FaultError becomes an error status and a result of None."""
            try:
                status, result = CUresult.CUDA_SUCCESS, method(self, *arguments)
            except FaultError:
                status, result = CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
            return (status, result) if result_count else (status,)

        call_method.__wrapped__ = method
        call_method.result_count = result_count
        return call_method

    return wrap_method


class CudaBindings:
    """A fake of cuda.bindings.driver over `gpu`. Methods and parameters have the real names."""

    CUresult, CUstreamCaptureMode = CUresult, CUstreamCaptureMode

    def __init__(self, gpu):
        self._gpu = gpu

    @_return_status_tuple(0)
    def cuInit(self, Flags):
        """Log the initialization, ignoring `Flags`."""
        self._gpu.record_call("init", needs_context=False)

    @_return_status_tuple(1)
    def cuDeviceGet(self, ordinal):
        """Return `ordinal` as the device handle."""
        return ordinal

    @_return_status_tuple(1)
    def cuDevicePrimaryCtxRetain(self, dev):
        """Retain and return the primary context of `dev`."""
        self._gpu.record_call("retain", needs_context=False)
        self._gpu.retain_count += 1
        return "primary"

    @_return_status_tuple(0)
    def cuDevicePrimaryCtxRelease(self, dev):
        """Release the primary context of `dev`."""
        self._gpu.retain_count -= 1

    @_return_status_tuple(0)
    def cuCtxPushCurrent(self, ctx):
        """Push `ctx`, which must be the retained primary context."""
        assert ctx == "primary" and self._gpu.retain_count
        self._gpu.push_context()

    @_return_status_tuple(1)
    def cuCtxPopCurrent(self):
        """Pop the current context."""
        self._gpu.pop_context()

    @_return_status_tuple(1)
    def cuStreamCreate(self, Flags):
        """Create a stream. `Flags` must be CU_STREAM_NON_BLOCKING."""
        assert Flags == 1
        return self._gpu.create("stream")

    @_return_status_tuple(0)
    def cuStreamDestroy(self, hStream):
        """Destroy `hStream`."""
        self._gpu.destroy("stream", hStream)

    @_return_status_tuple(0)
    def cuStreamSynchronize(self, hStream):
        """Execute the work queued on `hStream`."""
        self._gpu.synchronize()

    @_return_status_tuple(1)
    def cuMemAlloc(self, bytesize):
        """Allocate `bytesize` bytes of device memory."""
        return self._gpu.create("memory", bytesize)

    @_return_status_tuple(0)
    def cuMemFree(self, dptr):
        """Free the device memory at `dptr`."""
        self._gpu.destroy("memory", dptr)

    @_return_status_tuple(1)
    def cuMemHostAlloc(self, bytesize, Flags):
        """Allocate `bytesize` bytes of pinned memory, ignoring `Flags`."""
        return self._gpu.create("pinned", bytesize)

    @_return_status_tuple(0)
    def cuMemFreeHost(self, p):
        """Free the pinned memory at `p`."""
        self._gpu.destroy("pinned", p)

    @_return_status_tuple(0)
    def cuMemcpyHtoDAsync(self, dstDevice, srcHost, ByteCount, hStream):
        """Queue a copy of `ByteCount` bytes from `srcHost` to `dstDevice` on `hStream`."""
        self._gpu.enqueue_copy("upload", hStream, dstDevice, srcHost, ByteCount)

    @_return_status_tuple(0)
    def cuMemcpyDtoHAsync(self, dstHost, srcDevice, ByteCount, hStream):
        """Queue a copy of `ByteCount` bytes from `srcDevice` to `dstHost` on `hStream`."""
        self._gpu.enqueue_copy("download", hStream, dstHost, srcDevice, ByteCount)

    @_return_status_tuple(0)
    def cuStreamBeginCapture(self, hStream, mode):
        """Start capturing `hStream`, ignoring `mode`."""
        self._gpu.start_capture()

    @_return_status_tuple(1)
    def cuStreamEndCapture(self, hStream):
        """Stop capturing `hStream`, and return the graph."""
        return self._gpu.finish_capture()

    @_return_status_tuple(1)
    def cuGraphInstantiate(self, hGraph, flags):
        """Return an executable for `hGraph`, ignoring `flags`."""
        return self._gpu.create_executable(hGraph)

    @_return_status_tuple(0)
    def cuGraphLaunch(self, hGraphExec, hStream):
        """Queue `hGraphExec` on `hStream`."""
        self._gpu.launch_graph(hGraphExec, hStream)

    @_return_status_tuple(0)
    def cuGraphDestroy(self, hGraph):
        """Destroy `hGraph`."""
        self._gpu.destroy("graph", hGraph)

    @_return_status_tuple(0)
    def cuGraphExecDestroy(self, hGraphExec):
        """Destroy `hGraphExec`."""
        self._gpu.destroy("executable", hGraphExec)


def _return_status(method):
    """Make `method` take ctypes values and return a status, as a function of the driver's library does."""

    def call_method(self, *arguments):
        """Call the method with `arguments`, of which `byref` results and ctypes scalars are unwrapped."""
        values = [getattr(argument, "_obj", getattr(argument, "value", argument)) for argument in arguments]
        with suppress(FaultError):
            method(self, *values)
            return CUresult.CUDA_SUCCESS
        return CUresult.CUDA_ERROR_OUT_OF_MEMORY

    return call_method


class DriverLibrary:
    """A fake of libcuda over `gpu`, as ctypes calls it. Methods have the real names."""

    def __init__(self, gpu):
        self._gpu = gpu
        self._kernels = {}

    def cuGetErrorName(self, status, name):
        """Store the name of `status` in `name`."""
        name._obj.value = CUresult(status).name.encode()

    @_return_status
    def cuInit(self, flags):
        """Log the initialization, ignoring `flags`."""
        self._gpu.record_call("init", needs_context=False)

    @_return_status
    def cuDeviceGet(self, device, ordinal):
        """Store `ordinal` in `device`."""
        device.value = ordinal

    @_return_status
    def cuDevicePrimaryCtxRetain(self, context, device):
        """Retain the primary context of `device`, and store it in `context`."""
        self._gpu.retain_count += 1
        context.value = 1

    @_return_status
    def cuDevicePrimaryCtxRelease_v2(self, device):
        """Release the primary context of `device`."""
        self._gpu.retain_count -= 1

    @_return_status
    def cuCtxPushCurrent_v2(self, context):
        """Push `context`, which must be the retained primary context."""
        assert context == 1 and self._gpu.retain_count
        self._gpu.push_context()

    @_return_status
    def cuCtxPopCurrent_v2(self, context):
        """Pop the current context, and leave `context` unset."""
        self._gpu.pop_context()

    @_return_status
    def cuCtxSynchronize(self):
        """Execute the queued work."""
        self._gpu.synchronize()

    @_return_status
    def cuStreamCreate(self, stream, flags):
        """Store a new stream in `stream`. `flags` must be CU_STREAM_NON_BLOCKING."""
        assert flags == 1
        stream.value = self._gpu.create("stream")

    @_return_status
    def cuStreamDestroy_v2(self, stream):
        """Destroy `stream`."""
        self._gpu.destroy("stream", stream)

    @_return_status
    def cuStreamSynchronize(self, stream):
        """Execute the work queued on `stream`."""
        self._gpu.synchronize()

    @_return_status
    def cuModuleLoadData(self, module, image):
        """Store a new module for the PTX `image` in `module`."""
        module.value = self._gpu.create("module")

    @_return_status
    def cuModuleUnload(self, module):
        """Destroy `module`."""
        self._gpu.destroy("module", module)

    @_return_status
    def cuModuleGetFunction(self, function, module, name):
        """Store `module` in `function`, since it has only the kernel `name`."""
        self._kernels[module] = {b"scale_pixels": self._scale_pixels, b"flag_non_finite": self._flag_non_finite}[name]
        function.value = module

    @_return_status
    def cuMemAlloc_v2(self, address, size):
        """Store the address of `size` new bytes in `address`."""
        address.value = self._gpu.create("memory", size)

    @_return_status
    def cuMemFree_v2(self, address):
        """Free the device memory at `address`."""
        self._gpu.destroy("memory", address)

    @_return_status
    def cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        """Queue a copy of `size` bytes from the pageable `source` to `target` on `stream`, and log the size."""
        self._gpu.submit_work(f"upload {size} bytes", stream, lambda: ctypes.memmove(target, source, size))

    @_return_status
    def cuMemcpyDtoHAsync_v2(self, target, source, size, stream):
        """Queue a copy of `size` bytes from `source` to the pageable `target` on `stream`, and log the size."""
        assert self._gpu.contains_range("memory", source, size)
        self._gpu.submit_work(f"download {size} bytes", stream, lambda: ctypes.memmove(target, source, size))

    @_return_status
    def cuMemcpyDtoDAsync_v2(self, target, source, size, stream):
        """Queue a copy of `size` bytes from `source` to `target` on `stream`."""
        assert self._gpu.contains_range("memory", target, size)
        self._gpu.submit_work("device copy", stream, lambda: ctypes.memmove(target, source, size))

    @_return_status
    def cuLaunchKernel(self, function, *launch):
        """Queue the kernel `function`, with the grid, block, stream and parameters in `launch`."""
        block_count, row_count, sample_count, block_size, _, _, _, stream, parameters, _ = launch
        assert self._gpu.live[function] == "module" and block_count > 0
        values = [ctypes.c_int64.from_address(address).value for address in parameters]
        self._kernels[function]((block_count * block_size, row_count, sample_count), stream, *values)

    def _flag_non_finite(self, thread_counts, stream, flag, source, value_count):
        """Queue the kernel that sets `flag` if any of the `value_count` floats at `source` is not finite."""
        assert thread_counts[0] >= value_count and self._gpu.contains_range("memory", source, 4 * value_count)

        def set_flag():
            """Store 1 at `flag`, or leave it unchanged."""
            if not np.isfinite(view_memory(source, (value_count,))).all():
                ctypes.c_uint32.from_address(flag).value = 1

        self._gpu.submit_work("flag non-finite", stream, set_flag)

    def _scale_pixels(self, thread_counts, stream, target, source, *layout):
        """Queue the kernel that converts the pixels at `source`, with the strides and size in `layout`, to `target`."""
        column_count, row_count, sample_count = thread_counts
        *strides, size = layout
        assert column_count >= size == row_count
        shape = (sample_count, size, size)
        first_pixel = np.ctypeslib.as_array(ctypes.cast(source, ctypes.POINTER(ctypes.c_uint8)), (1,))
        pixels = np.lib.stride_tricks.as_strided(first_pixel, shape, strides)
        self._gpu.submit_work("scale pixels", stream, lambda: np.divide(pixels, 255, out=view_memory(target, shape)))


class CallerTensor:
    """An application's DLPack tensor with the values of `array`, on the simulated GPU number `device`.

    Its values are still being computed on the application's stream: it is blank until a consumer's stream waits.
    """

    def __init__(self, gpu, array, device=0):
        self._gpu, self._array, self._device = gpu, array, device
        self._memory = np.zeros_like(array)  # With the same order of strides.

    def __dlpack_device__(self):
        return 2, self._device

    def __dlpack__(self, *, stream=None):
        self._gpu.submit_work("wait for caller", stream, lambda: np.copyto(self._memory, self._array))
        return self._memory.__dlpack__()


def create_pycuda_members(gpu):
    """Create the members of a fake pycuda.driver module over `gpu`, by name."""

    class Context:
        def push(self):
            """Push the context."""
            gpu.push_context()

        def pop(self):
            """Pop the context."""
            gpu.pop_context()

    class Device:
        def __init__(self, number):
            pass

        def retain_primary_context(self):
            """Return the primary context."""
            gpu.record_call("retain", needs_context=False)
            return Context()

    class Stream:
        handle = None

        def __init__(self, flags=0):
            assert flags == 1
            self.handle = gpu.create("stream")

        def synchronize(self):
            """Execute the queued work."""
            gpu.synchronize()

        def __del__(self):
            if self.handle:  # pycuda's destructor makes the context current itself.
                del gpu.live[self.handle]

    class DeviceAllocation(int):
        def free(self):
            """Free the device memory."""
            gpu.destroy("memory", int(self))

    class PagelockedHostAllocation:
        def __init__(self, count):
            self._address = gpu.create("pinned", count * 4)
            self.__array_interface__ = {"shape": (count,), "typestr": "<f4", "data": (self._address, False)}

        def free(self):
            """Free the pinned memory."""
            gpu.destroy("pinned", self._address)

    def memcpy_htod_async(dest, src, stream=None):
        """Queue a copy from the array `src` to the address `dest` on `stream`."""
        gpu.enqueue_copy("upload", stream.handle, dest, src.ctypes.data, src.nbytes)

    def memcpy_dtoh_async(dest, src, stream=None):
        """Queue a copy from the address `src` to the array `dest` on `stream`."""
        gpu.enqueue_copy("download", stream.handle, dest.ctypes.data, src, dest.nbytes)

    classes = (Context, Device, Stream, DeviceAllocation, PagelockedHostAllocation)
    return {
        **{member.__name__: member for member in (*classes, memcpy_htod_async, memcpy_dtoh_async)},
        "Error": FaultError,
        "init": lambda flags=0: gpu.record_call("init", needs_context=False),
        "mem_alloc": lambda size: DeviceAllocation(gpu.create("memory", size)),
        "pagelocked_empty": lambda shape, dtype: np.asarray(PagelockedHostAllocation(shape)),
    }


def get_public_members(namespace):
    """Return the attributes of `namespace` that have no leading underscore, by name."""
    return {name: getattr(namespace, name) for name in dir(namespace) if not name.startswith("_")}


def install_module(monkeypatch, name, members):
    """Install a module called `name` with `members` through `monkeypatch`, and return it."""
    module = types.ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    vars(module).update(members)
    monkeypatch.setitem(sys.modules, name, module)
    return module


def install_fakes(monkeypatch):
    """Install one simulated GPU and both fake CUDA libraries through `monkeypatch`, and return the GPU."""
    gpu = SimulatedGpu()
    install_module(monkeypatch, "cuda.bindings.driver", get_public_members(CudaBindings(gpu)))
    install_module(monkeypatch, "pycuda.driver", create_pycuda_members(gpu))
    monkeypatch.setattr(driver, "load_driver", lambda: DriverLibrary(gpu))
    monkeypatch.setattr(driver, "find_gpu", lambda device=0: gpu.description)
    monkeypatch.setattr(driver, "count_gpus", lambda: 1)
    monkeypatch.setattr(driver, "get_cuda_version", lambda: gpu.cuda_version)
    monkeypatch.delenv(CUDA_LIBRARIES.environment_variable, raising=False)
    return gpu
