// Keeps the result panel consistent with the drawing: it shows that drawing's shape, or is marked as busy.

import { LatestRequestScheduler, parseViewResponse, sendRequest } from "./api.js";
import { buildRequest } from "./drawing-request.js";
import { BLANK_DRAWING, isBlank } from "./drawing.js";
import { getElement, isPressed, noticeBar, statusBar } from "./elements.js";
import { downloadShape, hasFormat, selectDefaultFormat } from "./output.js";
import { computeBounds, getViewpoint } from "./scene.js";
import {
  buildSizeQuery,
  formatLength,
  isEditingSize,
  isSideOnView,
  reorderSides,
  setSizePlaceholders,
} from "./sizes.js";

const IDLE_TIMEOUT_MS = 500; // A pointer that is still for this long counts as the end of a gesture.
const TEXT_INTERVAL_MS = 300; // During a gesture, faster text updates are unreadable and cost as much as the shape.
const MAX_MESH_LATENCY_MS = 35; // Slower meshes cannot update 25 times per second, so a gesture then shows points.
const SIDE_NAMES = ["Width", "Height", "Depth"];
const SEVERAL_DRAWINGS_PATTERN = /\bseveral drawings\b/;

export class ResultPanel {
  /** Whether the server's model has a stage 3. */
  supportsMeshes = false;
  #viewer;
  #categoryPanel;
  #scheduler = new LatestRequestScheduler({
    send: (signal) => this.#requestShape(signal),
    onResponse: (response) => this.#handleResponse(response),
    onError: (error) => this.#handleError(error),
  });
  #retryAction = ["Try again", () => this.#retryRequest()];
  #drawing = BLANK_DRAWING;
  #isInGesture = false;
  #idleTimer = 0;
  #meshLatencyMs = 0;
  #lastTextUpdateTime = 0;
  #isServerFailing = false;
  #isSideOn = false;
  #extents = null;
  #shownDoubt = null;

  constructor(viewer, categoryPanel) {
    this.#viewer = viewer;
    this.#categoryPanel = categoryPanel;
  }

  /** Requests the shape of `drawing`. `isIncremental` is true during a pen or eraser gesture. */
  setDrawing(drawing, isIncremental = false) {
    this.#drawing = drawing;
    this.#isInGesture = isIncremental && !isBlank(drawing);
    if (!isIncremental) this.#shownDoubt = null;
    clearTimeout(this.#idleTimer);
    if (this.#isInGesture) this.#idleTimer = setTimeout(() => this.endGesture(), IDLE_TIMEOUT_MS);
    getElement("stage").setAttribute("aria-busy", true);
    if (isBlank(drawing)) this.#scheduler.restartRequest();
    else this.#scheduler.scheduleRequest(isIncremental);
  }

  /** Requests the outputs that were omitted during the gesture: the images, and possibly the mesh. */
  endGesture() {
    if (!this.#isInGesture) return;
    this.#isInGesture = false;
    this.#scheduler.scheduleRequest(true);
  }

  /** Downloads the current drawing's shape as `entry`, or in the selected format. See `downloadShape`. */
  downloadFile(entry) {
    downloadShape(this.#drawing, this.#isSideOn, entry);
  }

  /** Marks the shape's sides in the view if the drawing has a size or the user is entering one. */
  updateDimensions() {
    const isVisible = this.#extents && (this.#drawing.size.some(Boolean) || isEditingSize());
    const names = reorderSides(SIDE_NAMES, this.#isSideOn);
    const formatLabel = (extent, axis) => `${names[axis]} ${formatLength(extent)}`;
    this.#viewer.setDimensionLabels(isVisible ? this.#extents.map(formatLabel) : null);
  }

  #retryRequest() {
    this.#isServerFailing = false;
    this.#scheduler.restartRequest();
  }

  /** Returns the parsed response for the current drawing with its timing, or null for a blank drawing. */
  async #requestShape(signal) {
    const isMeshTooSlow = this.#isInGesture && this.#meshLatencyMs > MAX_MESH_LATENCY_MS;
    const mesh = this.supportsMeshes && !isPressed("points") && !isMeshTooSlow;
    const sizeQuery = buildSizeQuery(this.#drawing.size, this.#isSideOn);
    const query = { format: "view", mesh, ...sizeQuery, images: !this.#isInGesture };
    const startTime = performance.now();
    const request = await buildRequest(this.#drawing, query, mesh);
    if (!request) return null;
    const onProgress = (progress) => this.#handleProgress(progress);
    const { bytes } = await sendRequest("v1/points", { ...request, signal, onProgress });
    const response = parseViewResponse(bytes);
    const viewpoint = response.camera && getViewpoint(response.camera);
    return { ...response, viewpoint, size: sizeQuery.size, startTime, roundTripMs: performance.now() - startTime };
  }

  #handleProgress(progress) {
    if (this.#isServerFailing) return; // The error stays until a request succeeds.
    if (progress.isStalled) {
      this.#showResponse(null);
      this.#showServerError("the server is not answering");
    } else {
      statusBar.showProgress("working", progress);
    }
    getElement("stage").classList.add("waiting");
  }

  #handleResponse(response) {
    this.#isServerFailing = false;
    if (response) this.#isSideOn = isSideOnView(response.viewpoint);
    // Only a response tells which of the model's axes is the width, so the size may have to be requested again.
    if (response && response.size !== buildSizeQuery(this.#drawing.size, this.#isSideOn).size) {
      this.#scheduler.scheduleRequest(true);
      if (!this.#isInGesture) return;
    }
    this.#showResponse(response);
    statusBar.showText("");
    if (response?.faces) {
      // An exponential moving average. The clamp limits the effect of the first request, which loads stage 3.
      const latencyMs = Math.max(performance.now() - response.startTime, this.#viewer.meshFrameMs);
      this.#meshLatencyMs += 0.4 * (Math.min(latencyMs, 100) - this.#meshLatencyMs);
    }
    if (this.#isInGesture || this.#scheduler.isPending) return;
    getElement("stage").setAttribute("aria-busy", false);
    getElement("announcement").textContent = this.#categoryPanel.announcement;
    selectDefaultFormat(Boolean(response?.colors));
    if (response?.doubt) this.#showDoubt(response.doubt);
  }

  /** Shows the server's `doubt` about the sketch. Further strokes do not show it again after it is dismissed. */
  #showDoubt(doubt) {
    if (doubt === this.#shownDoubt) return;
    this.#shownDoubt = doubt;
    if (!SEVERAL_DRAWINGS_PATTERN.test(doubt)) return noticeBar.showText(doubt, { topic: "doubt" });
    // The server's hint is to crop the image, which the page cannot do.
    const action = hasFormat("glb scene") ? ["Download all", () => this.downloadFile("glb scene")] : [];
    const outcome = /\blargest\b/.test(doubt) ? "the largest is shown" : "they are shown as one";
    noticeBar.showText(`several objects; ${outcome}`, { topic: "doubt", action });
  }

  /** Shows `message` in the view, with a button that repeats the request. */
  #showServerError(message) {
    statusBar.showText(message, { isError: true, action: this.#retryAction });
  }

  #handleError(error) {
    // The server rejects an almost fully erased image as blank, which is not an error for the user.
    if (error.status === 422 && /\bblank\b/.test(error.message)) return this.#handleResponse(null);
    this.#showResponse(null); // The visible shape belongs to an earlier drawing.
    getElement("stage").setAttribute("aria-busy", Boolean(error.isRetryable));
    this.#isServerFailing = error.status !== 422; // That status is about one drawing, so an edit makes it obsolete.
    this.#showServerError(error.message);
  }

  /** Shows the shape, the text and the images of `response`. Null clears the panel. */
  #showResponse(response) {
    const shape = response && (response.faces ? response : { vertices: response.points });
    // During a gesture, an animation's frames would delay the responses.
    this.#viewer.showShape(shape, response?.viewpoint, !this.#isInGesture);
    getElement("stage").classList.remove("waiting");
    if (!response?.doubt) {
      this.#shownDoubt = null;
      noticeBar.clearTopic("doubt");
    }
    if (this.#isInGesture && response && performance.now() < this.#lastTextUpdateTime + TEXT_INTERVAL_MS) return;
    this.#lastTextUpdateTime = performance.now();
    this.#extents = shape && computeBounds(shape.vertices).extents;
    setSizePlaceholders(shape && reorderSides(this.#extents, this.#isSideOn));
    this.updateDimensions();
    getElement("download").disabled = !response || !getElement("format").length;
    document.body.classList.toggle("answered", Boolean(response));
    if (response) {
      getElement("drawn").hidden = !response.camera;
      getElement("latency").textContent = `${response.ms.toFixed(1)} ms`;
      getElement("round-trip").textContent = `${Math.round(response.roundTripMs)} ms round trip`;
    }
    if (response?.sketch) {
      getElement("cleaned").src = response.sketch;
      getElement("bridge").src = response.image;
    }
    this.#categoryPanel.showPrediction(response, this.#drawing.category);
  }
}
