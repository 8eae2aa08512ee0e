// While `msgbrowse facts` runs, update #progress and #facts. Polling an idle server reads one small file.
"use strict";

const PROGRESS_INTERVAL_MS = 3000;

// Facts must not move under the pointer or the focus: the next click or key would hit another one.
const isInUse = (element) => element.querySelector(":is(a, button, summary):hover, :focus, .fact > [open]");

// Reload the progress line, the facts and the conversations, except those in use. Return whether all were reloaded.
async function refreshProgress() {
  const countAtStart = submissionCount;
  const page = await fetchPage(location.pathname + location.search);
  if (isSubmitting || submissionCount !== countAtStart) return false;
  const elements = [getById("progress"), getById("facts"), getById("conversations")].filter(Boolean);
  const focusedId = getById("progress").querySelector(":focus")?.id;
  const idleElements = elements.filter((element) => element.id === "progress" || !isInUse(element));
  for (const element of idleElements) replaceFromPage(element, page);
  if (focusedId) getById(focusedId)?.focus({ preventScroll: true });
  return idleElements.length === elements.length;
}

// Refresh the page while an extraction runs, and once more after it ends.
async function pollProgress() {
  let isStale = getById("progress").matches("[data-running]");
  while (true) {
    await sleep(PROGRESS_INTERVAL_MS);
    if (document.hidden) continue;
    try {
      const { is_running: isRunning } = await (await fetch("/progress")).json();
      isStale ||= isRunning;
      if (isStale && (await refreshProgress())) isStale = isRunning;
    } catch {
      // The server has stopped or asks for the password. The next link that the user follows shows that.
    }
  }
}

if (getById("progress")) pollProgress();
