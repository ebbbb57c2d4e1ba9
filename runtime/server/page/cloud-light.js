// Point cloud shading. The points are splatted into a smoothed depth map, whose gradient gives each point's normal.
// Per-point normal estimation would be noisy on thin parts, and wherever the far side is visible.

export const LIGHT_DIRECTION = [-0.3, 0.8, 0.52]; // in view space: from the upper left, near the camera
const GRID_SIZE = 120;
const CELL_SIZE = 1.9 / GRID_SIZE; // The grid contains the longest diagonal of a cloud.
const BORDER_CELLS = 8;
const EMPTY_DEPTH = -9;
const DEPTH_THRESHOLD = 0.11; // A larger depth difference separates two surfaces.
const OCCLUSION_OFFSETS = [[-3, 0], [3, 0], [0, -3], [0, 3], [-5, -5], [5, -5], [-5, 5], [5, 5], [0, 7], [-2, 5]];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Returns the distance between neighbors in `points`, flat x, y, z, from the number of voxels that they occupy. */
export function estimatePointSpacing(points) {
  const occupiedVoxels = new Set();
  const toVoxel = (value) => Math.floor(16 * value) + 64;
  for (let offset = 0; offset < points.length; offset += 3) {
    const key = (toVoxel(points[offset]) << 16) | (toVoxel(points[offset + 1]) << 8) | toVoxel(points[offset + 2]);
    occupiedVoxels.add(key);
  }
  return Math.sqrt(occupiedVoxels.size / (points.length / 3 || 1)) / 16;
}

/** Returns each point's intensity, from 0 to 1. `positions` is flat x, y, z in view space. */
export function shadeCloud(positions, pointSpacing) {
  const toCell = (value) =>
    clamp(Math.round(value / CELL_SIZE + GRID_SIZE / 2), BORDER_CELLS, GRID_SIZE - BORDER_CELLS - 1);
  const cells = new Uint16Array(positions.length / 3).map(
    (_, index) => toCell(positions[3 * index + 1]) * GRID_SIZE + toCell(positions[3 * index]),
  );
  const splatRadius = clamp((1.15 * pointSpacing) / CELL_SIZE, 1.2, 3);
  let depth = renderDepthMap(positions, cells, splatRadius);
  for (const stride of [1, GRID_SIZE, 1, GRID_SIZE]) depth = blurDepthMap(depth, stride);
  return Float32Array.from(cells, (cell, index) => {
    const slopeX = estimateSlope(depth, cell, 1);
    const slopeY = estimateSlope(depth, cell, GRID_SIZE);
    const normalLength = Math.sqrt(1 + slopeX * slopeX + slopeY * slopeY);
    const cosine = (LIGHT_DIRECTION[2] - slopeX * LIGHT_DIRECTION[0] - slopeY * LIGHT_DIRECTION[1]) / normalLength;
    let occlusion = 0;
    for (const [dx, dy] of OCCLUSION_OFFSETS) {
      occlusion += clamp(depth[cell + dy * GRID_SIZE + dx] - depth[cell] - 0.07, 0, 0.15);
    }
    const distanceBehindSurface = clamp(depth[cell] - positions[3 * index + 2], 0, 0.12);
    return (0.24 + 0.7 * cosine + 0.2 * depth[cell]) / (1 + 0.9 * occlusion + 1.4 * distanceBehindSurface);
  });
}

/** Returns the largest z in each cell, with the points of `positions` splatted as discs of `radius` around `cells`. */
function renderDepthMap(positions, cells, radius) {
  const depth = new Float32Array(GRID_SIZE * GRID_SIZE).fill(EMPTY_DEPTH);
  for (let dy = -3; dy <= 3; dy++) {
    for (let dx = -3; dx <= 3; dx++) {
      const distance = Math.hypot(dy, dx);
      if (distance > radius) continue;
      for (let index = 0; index < cells.length; index++) {
        const cell = cells[index] + dy * GRID_SIZE + dx;
        depth[cell] = Math.max(depth[cell], positions[3 * index + 2] - 0.4 * CELL_SIZE * distance);
      }
    }
  }
  return depth;
}

/** Returns `depth` blurred on the axis of the given `stride`, without crossing discontinuities. */
function blurDepthMap(depth, stride) {
  const blurredDepth = depth.slice();
  for (let cell = 0; cell < depth.length; cell++) {
    const centerDepth = depth[cell];
    if (centerDepth === EMPTY_DEPTH) continue;
    let total = centerDepth;
    let count = 1;
    for (let distance = stride; distance <= 2 * stride; distance += stride) {
      // Averaging only symmetric pairs preserves a surface's gradient near its edge.
      const pairSum = depth[cell - distance] + depth[cell + distance];
      if (Math.abs(pairSum - 2 * centerDepth) > DEPTH_THRESHOLD) continue;
      total += pairSum;
      count += 2;
    }
    blurredDepth[cell] = total / count;
  }
  return blurredDepth;
}

/** Returns the gradient of `depth` around `cell` on the axis of the given `stride`, ignoring discontinuities. */
function estimateSlope(depth, cell, stride) {
  let total = 0;
  let count = 0;
  for (let start = cell - 2 * stride; start <= cell + stride; start += stride) {
    const difference = depth[start + stride] - depth[start];
    if (Math.abs(difference) > DEPTH_THRESHOLD) continue;
    if (Math.abs(depth[start] - depth[cell]) > 2 * DEPTH_THRESHOLD) continue;
    total += difference;
    count++;
  }
  return count ? total / count / CELL_SIZE : 0;
}
