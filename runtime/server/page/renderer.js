// Selects the renderer of a shaded shape: WebGL on a GPU, and otherwise the page's own rasterizer.
// Both take `positions` (flat x, y, z in view space, after the perspective divide), their `intensities` from 0 to 1,
// and a `scale` in pixels per unit. They draw the triangles of `faces`, or else a disc of `diameter` at each point.
// A mesh may have `colors`, flat sRGB from 0 to 1. Any other shape is colored by COLOR_RAMP.

import { createSoftwareRenderer } from "./software-renderer.js";
import { createWebglRenderer } from "./webgl-renderer.js";

/** Detects software WebGL by the renderer's name, because Chromium passes failIfMajorPerformanceCaveat for it. */
function isWebglEmulated() {
  const gl = document.createElement("canvas").getContext("webgl2");
  const debugInfo = gl?.getExtension("WEBGL_debug_renderer_info");
  if (!debugInfo) return false;
  return /SwiftShader|llvmpipe|Basic Render/.test(gl.getParameter(debugInfo.UNMASKED_RENDERER_WEBGL));
}

/** Returns a function that renders a shape on `canvas`. `onRestored` is called after a lost context is restored. */
export function createRenderer(canvas, onRestored) {
  // Emulated WebGL takes several times as long for a frame as the rasterizer does.
  const gl = !isWebglEmulated() && canvas.getContext("webgl2");
  return gl ? createWebglRenderer(gl, onRestored) : createSoftwareRenderer(canvas.getContext("2d"));
}
