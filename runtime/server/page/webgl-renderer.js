// Renders a shaded shape with WebGL 2. See renderer.js for the arguments.

import { AMBIENT_GAIN, COLOR_GAIN, COLOR_RAMP, HIGHLIGHT_GAIN } from "./shading.js";

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in float vertexIntensity;
layout(location = 2) in vec3 vertexColor;
uniform vec2 scale;
uniform float diameter;
out float varyingIntensity;
out vec3 varyingColor;
void main() {
  gl_Position = vec4(position.xy * scale, -0.5 * position.z, 1);
  gl_PointSize = diameter;
  varyingIntensity = vertexIntensity;
  varyingColor = vertexColor;
}`;
const RAMP_STATEMENTS = COLOR_RAMP.map(
  (stop, index) => `color = mix(color, vec3(${stop}), clamp(rampPosition - ${index}., 0., 1.));`,
).join("");
/** Returns a shader that runs the GLSL statements in `shading`, which compute `color` from `intensity`. */
const buildFragmentShader = (shading) => `#version 300 es
precision highp float;
in float varyingIntensity;
in vec3 varyingColor;
out vec4 fragmentColor;
void main() {
  float intensity = varyingIntensity;
  ${shading}
  fragmentColor = vec4(color, 1);
}`;
const RAMP_SHADING = `float rampPosition = ${COLOR_RAMP.length - 1}. * intensity + 1.;
  vec3 color = vec3(${COLOR_RAMP[0]});
  ${RAMP_STATEMENTS}
  color /= 255.;`;
const POINT_SHADING = `if (distance(gl_PointCoord, vec2(0.5)) > 0.5) discard;
  intensity += 0.05 - 0.2 * distance(gl_PointCoord, vec2(0.38, 0.32));
  ${RAMP_SHADING}`;
const VERTEX_COLOR_SHADING = `vec3 color = varyingColor * (${COLOR_GAIN} * intensity + ${AMBIENT_GAIN});
  color += ${HIGHLIGHT_GAIN} * intensity * intensity;`;

/** Returns a function that renders a shape in `gl`. `onRestored` is called after a lost context is restored. */
export function createWebglRenderer(gl, onRestored) {
  let renderShape = createPipeline(gl);
  gl.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault()); // This allows restoration.
  gl.canvas.addEventListener("webglcontextrestored", () => {
    renderShape = createPipeline(gl);
    onRestored();
  });
  return (shape) => gl.isContextLost() || renderShape(shape);
}

/** Compiles and links a program with the `shading` statements in `gl`, and returns it with its uniform locations. */
function createProgram(gl, shading) {
  const program = gl.createProgram();
  const sources = [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, buildFragmentShader(shading)]];
  for (const [shaderType, source] of sources) {
    const shader = gl.createShader(shaderType);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  const [scale, diameter] = ["scale", "diameter"].map((name) => gl.getUniformLocation(program, name));
  return { program, scale, diameter };
}

/** Creates the programs and buffers in `gl`, and returns a function that renders a shape with them. */
function createPipeline(gl) {
  const meshProgram = createProgram(gl, RAMP_SHADING);
  const coloredMeshProgram = createProgram(gl, VERTEX_COLOR_SHADING);
  const pointProgram = createProgram(gl, POINT_SHADING);
  const buffers = [3, 1, 3].map((componentCount, location) => {
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.vertexAttribPointer(location, componentCount, gl.FLOAT, false, 0, 0);
    return buffer;
  });
  gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
  gl.enable(gl.DEPTH_TEST);
  gl.enable(gl.CULL_FACE);

  return ({ positions, intensities, colors, faces, diameter, scale }) => {
    const { width, height } = gl.canvas;
    const meshShader = colors ? coloredMeshProgram : meshProgram;
    const shader = faces ? meshShader : pointProgram;
    gl.viewport(0, 0, width, height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.useProgram(shader.program);
    gl.uniform2f(shader.scale, (2 * scale) / width, (2 * scale) / height);
    for (const [location, values] of [positions, intensities, colors].entries()) {
      if (!values) {
        gl.disableVertexAttribArray(location);
        continue;
      }
      gl.enableVertexAttribArray(location);
      gl.bindBuffer(gl.ARRAY_BUFFER, buffers[location]);
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STREAM_DRAW);
    }
    if (faces) {
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces, gl.STREAM_DRAW);
      gl.drawElements(gl.TRIANGLES, faces.length, gl.UNSIGNED_INT, 0);
    } else {
      gl.uniform1f(shader.diameter, diameter * scale);
      gl.drawArrays(gl.POINTS, 0, intensities.length);
    }
  };
}
