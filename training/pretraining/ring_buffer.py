"""The most recent samples, stored on the device, from which batches are drawn without involving the host."""

import torch
from torch import Tensor
from torch.nn import functional

from sketch2symm.training.data.dataset import Batch, SolidBatch, assemble_batch
from sketch2symm.training.data.stream import (
    DRAWINGS,
    SAMPLES_PER_SHARD,
    SHAPES,
    SOLIDS,
    Shard,
    ShardStream,
    count_sketches,
)
from sketch2symm.training.objectives.nearest_shapes import NearestShapeIndex, compute_ink_descriptors

_BATCH_FRACTIONS = {SOLIDS: 5 / 16, SHAPES: 1 / 2}  # The rest of a batch is drawings.
_MAX_INDEXED_SHAPES = 32_768  # in the `NearestShapeIndex`
_INITIAL_SHARD_COUNT = 40  # read as soon as they are ready, so that the first steps do not repeat a few samples
_PER_VIEW_ARRAYS = ("sketches", "images", "cameras")


class SampleRingBuffer:
    """A ring buffer of shards. Its tensors are never reallocated, so a CUDA graph can read them."""

    def __init__(self, first_shard: Shard, capacity: int, device: torch.device) -> None:
        """Allocate `capacity` shards like `first_shard` on `device`, and add that one."""
        self.capacity = capacity
        self.device = device
        self.shard_count = 0  # added so far, including those that have been overwritten
        self._filled_count = torch.zeros((), device=device)
        self._has_only_solids = f"{SHAPES}/classes" not in first_shard
        self._indexed_type = SOLIDS if self._has_only_solids else SHAPES
        self._buffers = {
            key: rows.new_zeros(capacity * len(rows), *rows.shape[1:])
            for key, rows in self._upload_shard(first_shard).items()
        }
        self._buffers[f"{self._indexed_type}/classes"].fill_(-1)  # An empty row matches no class in the shape index.
        self.add_shard(first_shard)

    def _upload_shard(self, shard: Shard) -> dict[str, Tensor]:
        """Move `shard` to the device, and add the descriptors that the shape index needs."""
        tensors = {key: torch.from_numpy(array) for key, array in shard.items()}
        if self.device.type == "cuda":
            tensors = {key: tensor.pin_memory().to(self.device, non_blocking=True) for key, tensor in tensors.items()}
        first_views = tensors[f"{self._indexed_type}/sketches"][:, :1] / 255
        return tensors | {f"{self._indexed_type}/descriptors": compute_ink_descriptors(first_views)}

    def add_shard(self, shard: Shard) -> None:
        """Store `shard`, over the oldest one if the buffer is full."""
        slot = self.shard_count % self.capacity
        for key, rows in self._upload_shard(shard).items():
            self._buffers[key].narrow(0, slot * len(rows), len(rows)).copy_(rows)
        self.shard_count += 1
        self._filled_count.fill_(min(self.shard_count, self.capacity))

    def get_shape_index(self) -> NearestShapeIndex:
        """Return an index of views into the buffer, which therefore reflects later shards too."""
        buffers = [self._buffers[f"{self._indexed_type}/{name}"] for name in NearestShapeIndex._fields]
        return NearestShapeIndex(*(buffer[:_MAX_INDEXED_SHAPES] for buffer in buffers))

    def _sample_rows(self, sample_type: str, count: int) -> dict[str, Tensor]:
        """Sample `count` rows of `sample_type`, each with one random view, by array name."""
        draws = torch.randint(2**31, (count,), device=self.device)
        rows = draws % (self._filled_count.long() * SAMPLES_PER_SHARD[sample_type])
        views = torch.randint(self._buffers[f"{sample_type}/sketches"].shape[1], (count,), device=self.device)
        arrays = {}
        for key, buffer in self._buffers.items():
            buffer_type, name = key.split("/")
            if buffer_type == sample_type:
                arrays[name] = buffer[rows, views] if name in _PER_VIEW_ARRAYS else buffer[rows]
        return arrays

    def sample_batch(self, batch_size: int) -> Batch:
        """Sample `batch_size` rows: first those with a solid, then the other shapes, then drawings."""
        fractions = {SOLIDS: 1} if self._has_only_solids else _BATCH_FRACTIONS
        counts = {sample_type: round(fraction * batch_size) for sample_type, fraction in fractions.items()}
        shape_count = sum(counts.values())
        counts[DRAWINGS] = batch_size - shape_count
        groups = [self._sample_rows(sample_type, count) for sample_type, count in counts.items() if count]
        columns = {"has_shape": torch.arange(batch_size, device=self.device) < shape_count}
        for name in ("sketches", "images", "clouds", "cameras", "classes"):
            rows = torch.cat([group[name] for group in groups if name in group])
            # Drawings have no images, clouds or cameras, so those are padded with zeros.
            columns[name] = functional.pad(rows, (0, 0) * (rows.ndim - 1) + (0, batch_size - len(rows)))
        return assemble_batch(columns, SolidBatch(*(groups[0][name] for name in SolidBatch._fields)))


class StreamBatchSource:
    """A `BatchSource` that samples from a ring buffer, and refills that from a stream."""

    def __init__(self, stream: ShardStream, batch_size: int, buffer_bytes: int, device: torch.device) -> None:
        """Sample batches of `batch_size` from about `buffer_bytes` on `device`. Waits for a shard from `stream`."""
        first_shard = stream.wait_for_shard()
        capacity = buffer_bytes // sum(array.nbytes for array in first_shard.values()) + 1
        self.ring_buffer = SampleRingBuffer(first_shard, capacity, device)
        self.supports_cuda_graph = device.type == "cuda"
        self._stream = stream
        self._batch_size = batch_size
        self._batch_count = 0
        self._sketches_per_shard = count_sketches(first_shard)

    def get_batch(self, step: int) -> Batch:
        """Sample a batch. `step` is ignored."""
        self._batch_count += 1
        return self.ring_buffer.sample_batch(self._batch_size)

    def refill_buffers(self) -> None:
        """Add the shards that are ready, without waiting for more.

        On a CPU, the workers compete with the training step, so they replace only the sketches that it has consumed.
        """
        consumed_shard_count = self._batch_count * self._batch_size / self._sketches_per_shard
        if not self.supports_cuda_graph and self.ring_buffer.shard_count > _INITIAL_SHARD_COUNT + consumed_shard_count:
            return
        for shard in self._stream.read_ready_shards():
            self.ring_buffer.add_shard(shard)
