// Ties an event's charts to its video: a line follows the picture, and a click on a chart moves it.
"use strict";
const timedVideo = () => document.querySelector("video[data-event]");

function followVideo() {
  const video = timedVideo();
  if (!video) return;
  const seconds = video.currentTime - video.dataset.event;
  document.getElementById("playhead").textContent = `${seconds < -0.05 ? "" : "+"}${(Math.round(seconds * 10) / 10 + 0).toFixed(1)} s`;
  const { first, last } = document.querySelector(".charts")?.dataset ?? {};
  for (const line of document.querySelectorAll(".playhead")) {
    line.setAttribute("d", `M${(100 * (seconds - first)) / (last - first)} 0V100`);
  }
}

document.addEventListener("timeupdate", followVideo, true);
document.addEventListener("click", ({ target, clientX }) => {
  const [chart, video] = [target.closest(".charts svg"), timedVideo()];
  if (!chart || !video) return;
  const { first, last } = chart.closest(".charts").dataset;
  const { left, width } = chart.getBoundingClientRect();
  video.currentTime = Number(video.dataset.event) + Number(first) + ((clientX - left) / width) * (last - first);
});
