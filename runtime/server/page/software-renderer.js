// Rasterizes a shaded shape with a depth buffer, for browsers without a GPU. See renderer.js for the arguments.

import { AMBIENT_GAIN, COLOR_GAIN, COLOR_RAMP, HIGHLIGHT_GAIN } from "./shading.js";

const MAX_RAMP_INDEX = 255;

/** Returns the opaque RGBA pixel of `red`, `green` and `blue`, which are at least 0 and saturate at 255. */
const packPixel = (red, green, blue) =>
  Math.min(red, 255) | (Math.min(green, 255) << 8) | (Math.min(blue, 255) << 16) | (255 << 24);

const RAMP_PIXELS = Int32Array.from({ length: MAX_RAMP_INDEX + 1 }, (_, index) => {
  const rampPosition = (index / (MAX_RAMP_INDEX + 1)) * (COLOR_RAMP.length - 1);
  const [low, high] = COLOR_RAMP.slice(Math.floor(rampPosition));
  return packPixel(...low.map((value, channel) => value + (high[channel] - value) * (rampPosition % 1)));
});

/** Returns the pixel of COLOR_RAMP at `intensity`, which is clamped to the range from 0 to 1. */
const getRampPixel = (intensity) =>
  RAMP_PIXELS[Math.min(Math.max((intensity * MAX_RAMP_INDEX) | 0, 0), MAX_RAMP_INDEX)];

/** Returns the pixel of the sRGB color `red`, `green` and `blue`, from 0 to 1, at `intensity`. */
function getShadedPixel(red, green, blue, intensity) {
  const gain = 255 * (COLOR_GAIN * intensity + AMBIENT_GAIN);
  const highlight = 255 * HIGHLIGHT_GAIN * intensity * intensity;
  return packPixel(red * gain + highlight, green * gain + highlight, blue * gain + highlight);
}

/** Returns a function that renders a shape in the 2D `context`. */
export function createSoftwareRenderer(context) {
  let image = null;
  let depths = null;
  return (shape) => {
    const { width, height } = context.canvas;
    if (!width || !height) return;
    if (image?.width !== width || image.height !== height) {
      image = new ImageData(width, height);
      depths = new Float32Array(width * height);
    }
    const frame = { width, height, pixels: new Int32Array(image.data.buffer).fill(0), depths };
    (shape.faces ? drawTriangles : drawDiscs)(frame, shape);
    context.putImageData(image, 0, 0);
  };
}

/** Returns the rows of a disc of `radius` pixels: each one's offset, half width, and its pixels' added intensities. */
function buildDiscRows(radius) {
  const maxOffset = Math.floor(radius);
  return Array.from({ length: 2 * maxOffset + 1 }, (_, rowIndex) => {
    const offsetY = rowIndex - maxOffset;
    const halfWidth = Math.floor(Math.sqrt(radius ** 2 - offsetY ** 2));
    const highlights = new Float32Array(2 * halfWidth + 1).map(
      (_, column) => 0.05 - 0.1 * Math.hypot((column - halfWidth) / radius + 0.24, offsetY / radius + 0.36),
    );
    return { offsetY, halfWidth, highlights };
  });
}

/** Draws a shaded disc in a frame for each point of a shape, nearest first, so that no pixel is shaded twice. */
function drawDiscs({ width, height, pixels }, { positions, intensities, diameter, scale }) {
  const rows = buildDiscRows((diameter * scale) / 2);
  const order = [...intensities.keys()].sort((first, second) => positions[3 * second + 2] - positions[3 * first + 2]);
  for (const index of order) {
    const centerX = Math.floor(width / 2 + scale * positions[3 * index]);
    const centerY = Math.floor(height / 2 - scale * positions[3 * index + 1]);
    for (const { offsetY, halfWidth, highlights } of rows) {
      const y = centerY + offsetY;
      if (y < 0 || y >= height) continue;
      const firstX = centerX - halfWidth;
      const lastX = Math.min(centerX + halfWidth, width - 1);
      for (let x = Math.max(firstX, 0); x <= lastX; x++) {
        pixels[y * width + x] ||= getRampPixel(intensities[index] + highlights[x - firstX]);
      }
    }
  }
}

/** Draws the front-facing triangles of a mesh in a frame, with their vertices' values interpolated. */
function drawTriangles({ width, height, pixels, depths }, { positions, intensities, colors, faces, scale }) {
  depths.fill(-Infinity);
  // Pixel centers have integer coordinates.
  const xs = intensities.map((_, index) => (width - 1) / 2 + scale * positions[3 * index]);
  const ys = intensities.map((_, index) => (height - 1) / 2 - scale * positions[3 * index + 1]);
  for (let offset = 0; offset < faces.length; offset += 3) {
    const [a, b, c] = [faces[offset], faces[offset + 1], faces[offset + 2]];
    const getSignedArea = (from, to, x, y) => (xs[to] - x) * (ys[from] - y) - (xs[from] - x) * (ys[to] - y);
    const area = getSignedArea(a, b, xs[c], ys[c]);
    if (!(area > 0)) continue;
    const firstX = Math.max(Math.ceil(Math.min(xs[a], xs[b], xs[c])), 0);
    const lastX = Math.min(Math.max(xs[a], xs[b], xs[c]), width - 1);
    const lastY = Math.min(Math.max(ys[a], ys[b], ys[c]), height - 1);
    for (let y = Math.max(Math.ceil(Math.min(ys[a], ys[b], ys[c])), 0); y <= lastY; y++) {
      for (let x = firstX; x <= lastX; x++) {
        const weightA = getSignedArea(b, c, x, y) / area;
        const weightB = getSignedArea(c, a, x, y) / area;
        const weightC = getSignedArea(a, b, x, y) / area;
        if (weightA < 0 || weightB < 0 || weightC < 0) continue;
        const interpolate = (values, stride, channel) =>
          weightA * values[stride * a + channel] +
          weightB * values[stride * b + channel] +
          weightC * values[stride * c + channel];
        const depth = interpolate(positions, 3, 2);
        if (depth <= depths[y * width + x]) continue;
        depths[y * width + x] = depth;
        const intensity = interpolate(intensities, 1, 0);
        pixels[y * width + x] = colors
          ? getShadedPixel(interpolate(colors, 3, 0), interpolate(colors, 3, 1), interpolate(colors, 3, 2), intensity)
          : getRampPixel(intensity);
      }
    }
  }
}
