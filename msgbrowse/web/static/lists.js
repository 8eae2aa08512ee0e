// Infinite scrolling for lists with a "more" link, and filters that update while the user types.
"use strict";

const PRELOAD_MARGIN = "600px";
const FILTER_DEBOUNCE_MS = 120;
const pendingLoads = new WeakMap(); // promises by link, so that no link is fetched twice

// Load the rows behind each "more" link in `root` when the link approaches the viewport.
function observeMoreLinks(root) {
  for (const link of queryAll("a[data-more]", root)) {
    const observer = new IntersectionObserver(
      (entries) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        observer.disconnect();
        loadMoreRows(link);
      },
      { root: getScrollPane(link), rootMargin: PRELOAD_MARGIN },
    );
    observer.observe(link);
  }
}

function loadMoreRows(link) {
  if (!pendingLoads.has(link)) pendingLoads.set(link, replaceWithRows(link));
  return pendingLoads.get(link);
}

// Replace a "more" link with the rows of the page that it points to, keeping the scroll position.
async function replaceWithRows(link) {
  const page = await fetchPageContaining(link.dataset.more, link.href, () => link.isConnected);
  if (!page) return;
  const list = getById(link.dataset.more);
  const part = page.getElementById(list.id);
  part.querySelector(`[data-more]:not([rel=${link.rel}])`)?.parentElement.remove();
  const earlier = link.rel === "prev";
  const anchorRow = getRows(list).at(earlier ? 0 : -1);
  const top = anchorRow && getTop(anchorRow);
  link.parentElement.replaceWith(...part.children);
  if (anchorRow?.matches(".msg")) mergeDaySections(anchorRow.parentElement, earlier);
  if (anchorRow) scrollRowTo(anchorRow, top);
  observeMoreLinks(list);
}

// Merge the two sections of a day that spans a page boundary, so that it has one heading.
function mergeDaySections(day, earlier) {
  const adjacentDay = earlier ? day.previousElementSibling : day.nextElementSibling;
  if (adjacentDay?.dataset.day !== day.dataset.day) return;
  if (earlier) day.firstElementChild.after(...queryAll(".msg", adjacentDay));
  else day.append(...queryAll(".msg", adjacentDay));
  adjacentDay.remove();
}

function buildFormUrl(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  return form.getAttribute("action") + (filled.length ? `?${new URLSearchParams(filled)}` : "");
}

// After `delay` ms, reload the list that `form` filters. Does nothing if the form has changed meanwhile.
async function applyFilter(form, delay = 0) {
  const url = buildFormUrl(form);
  await sleep(delay);
  const page = await fetchPageContaining(form.dataset.filters, url, () => buildFormUrl(form) === url);
  if (!page) return;
  const list = page.getElementById(form.dataset.filters);
  getById(list.id).replaceWith(list);
  observeMoreLinks(list);
  if (form.getAttribute("action") !== location.pathname) return;
  // Add the filter to the page's URL and to its sort links.
  history.replaceState(null, "", url);
  document.querySelector("nav.chips")?.replaceWith(page.querySelector("nav.chips"));
}

for (const form of queryAll("form[data-filters]")) {
  form.addEventListener("input", () => applyFilter(form, FILTER_DEBOUNCE_MS));
}
