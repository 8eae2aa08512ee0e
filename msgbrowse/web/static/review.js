// Keys for the facts to review. `c` and `x` act on the focused row only, so that no fact is judged unseen.
"use strict";

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select, textarea")) return;
  const rows = queryAll(".review > li").filter(isVisible);
  const row = event.target.closest(".review > li");
  const rowOffset = { n: 1, p: -1 }[event.key];
  if (rowOffset) {
    rows[Math.max(0, rows.indexOf(row) + rowOffset)]?.focus();
  } else if (event.repeat) {
    return;
  } else if (event.key === "u") {
    document.querySelector("#notices .notice button")?.click();
  } else if (event.key === "c" || event.key === "x") {
    if (row) row.querySelector(`[aria-keyshortcuts=${event.key}]`).click();
    else rows[0]?.focus();
  }
});
