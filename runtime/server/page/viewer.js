// The 3D view's camera and animation. It renders only after a change, so an idle page uses no CPU.

import { getElement, isPressed, setPressed, resizeCanvas } from "./elements.js";
import { createRenderer } from "./renderer.js";
import { drawScene, prepareShape } from "./scene.js";

const FALLBACK_VIEWPOINT = { azimuth: 0.7, elevation: 0.41 }; // for a model that predicts no camera
// The initial viewpoint is beside and above the sketch's, so that a shape that is drawn flat shows its depth.
const INITIAL_AZIMUTH_OFFSET = 0.25;
const INITIAL_ELEVATION_RANGE = [0.3, 0.7];
const EMPTY_SHAPE = { vertices: new Float32Array() };
const ANIMATION_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 130;
const PIXELS_PER_RADIAN = 130;
const ARROW_KEY_DRAGS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Viewer {
  /** The duration of the last frame that showed a mesh. */
  meshFrameMs = 0;
  #view;
  #canvases;
  #renderShape;
  #zoom = 1;
  #userViewpoint = null;
  #dimensionLabels = null;
  #sketchViewpoint = null;
  #pointers = new Map();
  #visibleVertices = EMPTY_SHAPE.vertices;
  #animationStartVertices = null;
  #target = prepareShape(EMPTY_SHAPE);
  #isNewShape = false;
  #animationStartTime = 0;
  #frameRequestId = 0;

  /** `view` contains the floor's canvas and the shape's. It fires "drawn" when a new shape is first rendered. */
  constructor(view) {
    this.#view = view;
    this.#canvases = [...view.querySelectorAll("canvas")];
    const canvas = this.#canvases[1];
    this.#renderShape = createRenderer(canvas, () => this.#scheduleRender());
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    });
    canvas.addEventListener("pointermove", (event) => this.#handleDrag(event));
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
    const handleWheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.04 : 0.0015)));
    };
    canvas.addEventListener("wheel", handleWheel, { passive: false });
    canvas.addEventListener("dblclick", () => this.resetView());
    view.addEventListener("keydown", (event) => {
      if (event.key in ARROW_KEY_DRAGS) this.#orbit(...ARROW_KEY_DRAGS[event.key]);
    });
    new ResizeObserver(() => this.#scheduleRender()).observe(view);
  }

  /**
   * Shows `shape`, or nothing for null. `sketchViewpoint` is the sketch's azimuth and elevation, if the model predicts
   * them. If `canAnimate`, a point cloud is interpolated from the previous one.
   */
  showShape(shape, sketchViewpoint, canAnimate) {
    const target = prepareShape(shape ?? EMPTY_SHAPE);
    const areBothClouds = !target.faces && !this.#target.faces;
    const canInterpolate = areBothClouds && this.#visibleVertices.length === target.vertices.length;
    this.#animationStartVertices = canAnimate && canInterpolate ? this.#visibleVertices : null;
    this.#target = target;
    this.#sketchViewpoint = sketchViewpoint;
    this.#isNewShape = true;
    this.#animationStartTime = performance.now();
    this.#scheduleRender();
  }

  /** Marks the shape's x, y and z extents with the three `labels`. Null removes the marks. */
  setDimensionLabels(labels) {
    this.#dimensionLabels = labels;
    getElement("dimensions").hidden = !labels;
    this.#scheduleRender();
  }

  /** Toggles whether the camera follows each sketch's predicted viewpoint. */
  toggleSketchViewpoint() {
    setPressed("drawn", !isPressed("drawn"));
    this.#scheduleRender();
  }

  /** Multiplies the zoom by `factor`, within its limits. */
  zoomBy(factor) {
    this.#zoom = clamp(this.#zoom * factor, 0.5, 3);
    this.#scheduleRender();
  }

  /** Restores the default zoom and angles. */
  resetCamera() {
    this.#zoom = 1;
    this.#userViewpoint = null;
    this.#scheduleRender();
  }

  /** Restores the default camera, and stops following the sketch's viewpoint. */
  resetView() {
    setPressed("drawn", false);
    this.resetCamera();
  }

  /** Returns the camera's azimuth and elevation. They follow the sketch's until the user orbits. */
  #getViewpoint() {
    const sketchViewpoint = this.#sketchViewpoint;
    if (sketchViewpoint && isPressed("drawn")) return sketchViewpoint;
    if (this.#userViewpoint) return this.#userViewpoint;
    if (!sketchViewpoint) return FALLBACK_VIEWPOINT;
    const elevation = clamp(sketchViewpoint.elevation, ...INITIAL_ELEVATION_RANGE);
    return { azimuth: sketchViewpoint.azimuth + INITIAL_AZIMUTH_OFFSET, elevation };
  }

  /** Orbits for a pointermove `event` of one pointer, and zooms for a pinch. */
  #handleDrag(event) {
    const previousEvent = this.#pointers.get(event.pointerId);
    if (!previousEvent) return;
    const otherEvent = [...this.#pointers.values()].find((pointer) => pointer !== previousEvent);
    const getPinchDistance = ({ clientX, clientY }) =>
      Math.hypot(clientX - otherEvent.clientX, clientY - otherEvent.clientY) || 1;
    if (otherEvent) this.zoomBy(getPinchDistance(event) / getPinchDistance(previousEvent));
    else this.#orbit(event.clientX - previousEvent.clientX, event.clientY - previousEvent.clientY);
    this.#pointers.set(event.pointerId, event);
  }

  /** Rotates the camera for a drag of `dx` and `dy` CSS pixels. */
  #orbit(dx, dy) {
    const { azimuth, elevation } = this.#getViewpoint();
    const newElevation = clamp(elevation + dy / PIXELS_PER_RADIAN, -0.6, Math.PI / 2);
    this.#userViewpoint = { azimuth: azimuth - dx / PIXELS_PER_RADIAN, elevation: newElevation };
    setPressed("drawn", false);
    this.#scheduleRender();
  }

  #scheduleRender() {
    this.#frameRequestId ||= requestAnimationFrame((now) => {
      this.#frameRequestId = 0;
      const { vertices, faces } = this.#target;
      const isAnimating = this.#animationStartVertices && ANIMATION_MS;
      const progress = isAnimating ? (performance.now() - this.#animationStartTime) / ANIMATION_MS : 1;
      const startWeight = Math.max(1 - progress, 0) ** 2;
      const interpolate = (end, index) => end + (this.#animationStartVertices[index] - end) * startWeight;
      this.#visibleVertices = startWeight ? vertices.map(interpolate) : vertices;
      const [floorCanvas] = this.#canvases.map(resizeCanvas);
      const shape = { ...this.#target, vertices: this.#visibleVertices };
      const camera = { ...this.#getViewpoint(), zoom: this.#zoom };
      drawScene(floorCanvas.getContext("2d"), this.#renderShape, shape, camera, this.#dimensionLabels);
      if (faces) requestAnimationFrame((nextTime) => (this.meshFrameMs = nextTime - now));
      const detail = { solid: Boolean(faces) };
      if (this.#isNewShape) this.#view.dispatchEvent(new CustomEvent("drawn", { detail }));
      this.#isNewShape = false;
      if (startWeight) this.#scheduleRender();
    });
  }
}
