// Replace a photo or voice note whose preview was refused with the reason and a download link.
"use strict";

const PREVIEW_REFUSED_STATUS = 422;

// If the server refused the preview in `element`, replace it with a download link that gives the reason.
async function showPreviewRefusal(element) {
  if (element.matches?.(".tile img")) return element.replaceWith("No preview"); // its message shows the reason
  if (!element.matches?.(":is(.photo img, audio)[src$='/preview']")) return;
  const response = await fetch(element.src).catch(() => null);
  if (response?.status !== PREVIEW_REFUSED_STATUS) return;
  const link = Object.assign(document.createElement("a"), {
    className: "file missing",
    href: element.src.replace(/\/preview$/, ""),
    download: "",
    textContent: await response.text(),
  });
  (element.closest(".photo") ?? element).replaceWith(link);
}

// Load errors do not bubble, and some occur before this deferred script runs.
document.addEventListener("error", (event) => showPreviewRefusal(event.target), true);
for (const image of queryAll(".photo img, .tile img")) {
  if (image.complete && !image.naturalWidth) showPreviewRefusal(image);
}
