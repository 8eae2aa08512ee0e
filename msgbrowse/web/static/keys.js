// Dropdown menus and keyboard shortcuts.
"use strict";

function closeMenus(except) {
  for (const menu of queryAll(".menu[open]")) if (!menu.contains(except)) menu.open = false;
}

document.addEventListener("click", (event) => closeMenus(event.target));
for (const menu of queryAll(".menu")) {
  menu.addEventListener("toggle", () => menu.open && menu.querySelector("label input")?.focus());
}

const LIST_LINKS = ":is(#hits, .people, #chats) li:not(.more) > a";

// Browsers do not restore the focus after Back, so remember which row was opened.
document.addEventListener("click", (event) => {
  const link = event.target.closest(LIST_LINKS);
  if (link) saveSessionValue("openedLink", link.getAttribute("href"));
});

// Move the focus by `rowOffset` rows in the page's main list. Without a focused row, count from the open
// conversation or from the row that was opened last. If that is off screen, focus the first row on screen.
function moveListFocus(rowOffset) {
  const links = queryAll(LIST_LINKS).filter(isVisible);
  const isOnScreen = (link) => isInViewport(link, getViewportRect(link));
  const openedUrl = loadSessionValue("openedLink");
  const start =
    links.find((link) => link === document.activeElement) ??
    links.find((link) => link.matches("[aria-current]")) ??
    links.find((link) => link.getAttribute("href") === openedUrl && isOnScreen(link));
  const next = start ? links[Math.max(0, links.indexOf(start) + rowOffset)] : (links.find(isOnScreen) ?? links[0]);
  next?.focus();
}

// Restrict Tab to visible rows. Otherwise it scrolls the list, which loads more rows indefinitely.
function limitTabStops() {
  for (const pane of queryAll(".scroller, #chats")) {
    const view = pane.getBoundingClientRect();
    for (const stop of queryAll("a, summary, audio, video, blockquote, .preview", pane)) {
      if (isInViewport(stop, view) && !stop.dataset.more) stop.removeAttribute("tabindex");
      else stop.tabIndex = -1;
    }
  }
}

const PAGING_KEYS = /^(Page(Up|Down)|Arrow(Up|Down)|Home|End)$/;
const KEY_ACTIONS = {
  "/": () => queryAll("input[type=search]").find(isVisible)?.focus(),
  j: () => moveListFocus(1),
  k: () => moveListFocus(-1),
  f: () => document.querySelector("#facts .fact summary")?.focus(),
  s: () => location.assign("/search"),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.key === "Tab") limitTabStops();
  // Paging keys scroll the transcript, unless an input or another scrollable pane has the focus.
  if (PAGING_KEYS.test(event.key) && !event.target.closest("input, select, textarea, .scroller, #chats, #facts")) {
    document.querySelector(".scroller")?.focus({ preventScroll: true });
  }
  if (event.key === "Escape") {
    event.target.closest(".menu[open]")?.firstElementChild.focus();
    if (event.target.matches("input")) event.target.blur();
    closeMenus(null);
  } else if (event.target.matches("input, select, textarea")) return;
  const control = queryAll("[data-key]").find((element) => element.dataset.key === event.key && isVisible(element));
  const action = control ? () => control.click() : KEY_ACTIONS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
