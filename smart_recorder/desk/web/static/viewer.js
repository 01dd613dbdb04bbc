// Starts Rerun's viewer, and feeds it the clip piece by piece, from the event outwards.
"use strict";
const canvas = document.querySelector("canvas");
const progress = document.getElementById("progress");
const remarks = new Set();
console.debug = () => {}; // Rerun logs thousands of lines while it compiles its shaders

// Rerun's ViewerControlRequest in protobuf: set_time_cursor { timeline { name: "event" } time { 0 } play_state: PAUSED }.
const PAUSE_AT_EVENT = [0x32, 13, 0x12, 7, 0x0a, 5, ...new TextEncoder().encode("event"), 0x1a, 0, 0x28, 1];
const nextFrame = () => new Promise(requestAnimationFrame);

// Without a graphics card, one picture of a whole sweep takes many seconds.
function hasGraphicsCard() {
  const gl = document.createElement("canvas").getContext("webgl2");
  const info = gl?.getExtension("WEBGL_debug_renderer_info");
  return !info || !/swiftshader|llvmpipe|software/i.test(gl.getParameter(info.UNMASKED_RENDERER_WEBGL));
}
const isSparse = !hasGraphicsCard();

async function piece(number) {
  const response = await fetch(`${canvas.dataset.pieces}${number}${isSparse ? "?sparse=1" : ""}`, { headers: { Accept: "application/json" } });
  if (!response.ok) throw new Error((await response.json()).error);
  const { count, notes } = JSON.parse(response.headers.get("X-Pieces"));
  notes.forEach((note) => remarks.add(note));
  document.getElementById("remarks").textContent = [...remarks].join(" ");
  return { count, content: new Uint8Array(await response.arrayBuffer()) };
}

async function pauseAtEvent(viewer) {
  for (let attempt = 0; ; attempt++) {
    await nextFrame();
    try {
      return await viewer.viewer_control(PAUSE_AT_EVENT);
    } catch (error) {
      if (attempt > 300) throw error; // it refuses until it has taken in the recording
    }
  }
}

async function start() {
  await wasm_bindgen({ module_or_path: canvas.dataset.program });
  const viewer = new wasm_bindgen.WebHandle({ analytics: "off", hideWelcomeScreen: true, persist: false });
  await viewer.start(canvas);
  viewer.override_panel_state("top", "hidden");
  viewer.open_channel("clip", "clip");
  return viewer;
}

async function show() {
  const [viewer, first] = await Promise.all([start(), piece(0)]);
  viewer.send_rrd_to_channel("clip", first.content);
  await pauseAtEvent(viewer);
  await nextFrame();
  performance.mark("first picture");
  const waiting = [];
  for (let number = 1; number < first.count; number++) {
    progress.textContent = `Loading the rest: ${Math.round((100 * number) / first.count)}%`;
    waiting.push((await piece(number)).content);
    if (isSparse && number < first.count - 1) continue; // each delivery costs a slow redraw
    for (const content of waiting.splice(0)) viewer.send_rrd_to_channel("clip", content);
    if (viewer.has_panicked()) throw new Error(viewer.panic_message());
  }
  progress.textContent = "The whole clip is loaded.";
}

show().catch((error) => {
  progress.className = "bad";
  progress.textContent = `The viewer stopped: ${error.message ?? error}`;
});
