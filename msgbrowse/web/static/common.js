// Helpers for the other scripts. All are progressive enhancements: each fetches the page that a link or
// form would have opened, and extracts the element that it needs.
"use strict";

const RETRY_DELAY_MS = 2000;

const getById = (id) => document.getElementById(id);
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const isVisible = (element) => element.getClientRects().length > 0;
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function fetchPage(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Fetch a page that contains the element `id`; the server may omit the rest of it.
// On failure, show #offline and retry while `isNeeded()`.
async function fetchPageContaining(id, url, isNeeded) {
  while (isNeeded()) {
    const page = await fetchPage(url, { headers: { "X-Fragment": id } }).catch(() => null);
    getById("offline").hidden = Boolean(page?.getElementById(id));
    if (getById("offline").hidden) return isNeeded() ? page : null;
    await sleep(RETRY_DELAY_MS);
  }
  return null;
}

// JSON values that persist across pages in this tab.
const loadSessionValue = (key) => JSON.parse(sessionStorage.getItem(key));
const saveSessionValue = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

// Return the scrollable ancestor of `element`, or null if the document scrolls it.
const getScrollPane = (element) => element.closest(".scroller, #chats");
const getViewportRect = (list) => getScrollPane(list)?.getBoundingClientRect() ?? { top: 0, bottom: innerHeight };
const getTop = (element) => element.getBoundingClientRect().top;
const getRows = (list) => queryAll(".msg, :scope > li:not(.more) > a", list);

function isInViewport(element, view) {
  const box = element.getBoundingClientRect();
  return box.bottom > view.top && box.top < view.bottom;
}

// Scroll until `row` is `top` pixels from the top of the window.
function scrollRowTo(row, top) {
  (getScrollPane(row) ?? document.scrollingElement).scrollTop += getTop(row) - top;
}
