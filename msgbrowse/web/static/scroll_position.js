// Restore scroll positions after a reload or Back. A position is a row's key and its offset from the top.
"use strict";

const SAVE_DEBOUNCE_MS = 150; // browsers rate-limit history.replaceState

const getRowKey = (row) => row.id || row.getAttribute("href");
const getCurrentUrl = () => location.pathname + location.search;

function getMiddleRow(list) {
  const view = getViewportRect(list);
  const rows = getRows(list);
  return rows.find((row) => row.getBoundingClientRect().bottom > (view.top + view.bottom) / 2) ?? rows.at(-1);
}

function getScrollPosition(list, row = getMiddleRow(list)) {
  return row && { key: getRowKey(row), top: getTop(row), rows: getRows(list).length };
}

// Scroll `list` to `position`, loading more rows if necessary, up to the number that it had when saved.
async function restoreScrollPosition(list, position) {
  while (position) {
    const row = getRows(list).find((row) => getRowKey(row) === position.key);
    if (row) scrollRowTo(row, position.top);
    const offset = row ? getTop(row) - position.top : Infinity;
    if (Math.abs(offset) < 1 || getRows(list).length >= position.rows) return;
    const link = list.querySelector(`[data-more][rel=${offset > 0 ? "next" : "prev"}]`);
    if (!link || !list.isConnected) return;
    await loadMoreRows(link);
  }
}

// Call `save` when scrolling stops, and before any event that may navigate away.
function saveOnScroll(save) {
  let timer;
  const scheduleSave = () => {
    clearTimeout(timer);
    timer = setTimeout(save, SAVE_DEBOUNCE_MS);
  };
  addEventListener("scroll", scheduleSave, true);
  for (const name of ["click", "beforeunload"]) addEventListener(name, save, true);
}

// Return a function that sets the row to centre when the width of `pane` changes, as when a phone is rotated.
// The text then wraps differently, so the old scroll offset would show other messages.
function createResizeAnchor(pane) {
  let width = pane.clientWidth;
  let anchorRow = null;
  new ResizeObserver(() => {
    if (pane.clientWidth === width || !pane.clientWidth) return;
    width = pane.clientWidth;
    anchorRow?.scrollIntoView({ block: "center" });
  }).observe(pane);
  return (row) => {
    if (pane.clientWidth === width) anchorRow = row; // otherwise the resize itself caused this scroll
  };
}

// Scroll `list` to its saved position or target message, then keep the URL and the history entry at the visible row.
async function trackTranscript(list) {
  const pane = getScrollPane(list);
  const target = list.querySelector(".target");
  const opened = getCurrentUrl();
  const dateInput = document.querySelector("input[name=date]");
  if (!document.querySelector(":target, .menu[open]")) (target ?? pane).focus({ preventScroll: true });
  const anchorMessage = list.querySelector("[autofocus]")?.closest(".msg");
  const mark = anchorMessage?.querySelector("mark");
  mark?.scrollIntoView({ block: "center" }); // needed in short messages too: quotations scroll separately
  if (history.state?.position) await restoreScrollPosition(list, history.state.position);
  else if (anchorMessage?.offsetHeight < pane.clientHeight / 2) anchorMessage.scrollIntoView({ block: "center" });
  else if (!mark) anchorMessage?.scrollIntoView({ block: "start" });
  observeMoreLinks(list);

  const keepInViewOnResize = createResizeAnchor(pane);
  keepInViewOnResize(list.closest(".from-top") || pane.scrollTop ? getMiddleRow(list) : getRows(list).at(-1));
  saveOnScroll(() => {
    const last = getRows(list).at(-1);
    if (!last) return;
    const view = getViewportRect(list);
    const atTarget = target && isInViewport(target, view);
    const atEnd = !list.querySelector("[rel=next]") && last.getBoundingClientRect().bottom <= view.bottom;
    const row = atTarget ? target : atEnd ? last : getMiddleRow(list);
    keepInViewOnResize(row);
    const next = atTarget ? opened : list.dataset.url + (atEnd ? "" : `?near=${row.id.slice(1)}`);
    const position = atEnd && !atTarget ? null : getScrollPosition(list, row);
    history.replaceState({ position }, "", next + location.hash);
    if (!dateInput.closest("[open]")) dateInput.value = row.closest("[data-day]").dataset.day;
  });
}

// Restore the scroll position of the results in `list`, and save it in the history entry on each scroll.
async function trackSearchResults(list) {
  history.scrollRestoration = "manual";
  const queryInput = document.querySelector("main input[name=q]");
  if (!queryInput.value && !history.state) queryInput.focus({ preventScroll: true }); // not after Back
  await restoreScrollPosition(list, history.state?.position);
  observeMoreLinks(list);
  saveOnScroll(() => history.replaceState({ position: scrollY ? getScrollPosition(list) : null }, ""));
}

// The conversation list is on many pages, so sessionStorage holds its last position and the last opened row.
async function trackConversationList(sidebar) {
  const filter = sidebar.querySelector("form");
  sidebar.addEventListener("click", (event) => {
    const row = event.target.closest("li:not(.more) > a");
    if (row) saveSessionValue("opened", { filterText: filter.q.value, ...getScrollPosition(getById("chats"), row) });
  });
  if (location.pathname === "/") {
    const saved = loadSessionValue("chats");
    saveSessionValue("opened", null);
    if (saved?.url === getCurrentUrl()) await restoreScrollPosition(getById("chats"), saved.position);
    addEventListener("pagehide", () => {
      saveSessionValue("chats", { url: getCurrentUrl(), position: getScrollPosition(getById("chats")) });
    });
  } else {
    const opened = loadSessionValue("opened");
    const conversationUrl = getById("transcript").dataset.url;
    const wasOpenedFromList = opened?.key === conversationUrl;
    if (wasOpenedFromList && opened.filterText) {
      filter.q.value = opened.filterText;
      document.querySelector(".back").href = buildFormUrl(filter);
      await applyFilter(filter);
    }
    if (wasOpenedFromList && isVisible(sidebar)) await restoreScrollPosition(getById("chats"), opened);
    const row = getRows(getById("chats")).find((row) => getRowKey(row) === conversationUrl);
    row?.setAttribute("aria-current", "page"); // the server does not set it in a filtered list
    row?.scrollIntoView({ block: "nearest" });
  }
  observeMoreLinks(sidebar);
}

for (const pane of queryAll("[data-keep-scroll]")) pane.scrollTop = loadSessionValue(pane.dataset.keepScroll);
addEventListener("pagehide", () => {
  for (const pane of queryAll("[data-keep-scroll]")) saveSessionValue(pane.dataset.keepScroll, pane.scrollTop);
});
document.querySelector(".fact.cited")?.scrollIntoView({ block: "nearest" });
// Some browsers do not open a <details> element that contains the URL's fragment.
getById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");

if (getById("transcript")) trackTranscript(getById("transcript"));
if (getById("chats")) trackConversationList(getById("chats").parentElement);
if (getById("hits")) trackSearchResults(getById("hits"));
