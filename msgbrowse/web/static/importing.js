// The import pages: upload dropped or selected files in chunks, and poll the running job.
"use strict";

// The server buffers a whole request, and accepts at most 1,000 parts in one.
const MAX_CHUNK_BYTES = 8_000_000;
const MAX_CHUNK_FILE_COUNT = 200;
const POLL_INTERVAL_MS = 500;

const uploadForm = getById("upload");
let uploadController = null; // set while an upload is in progress

// Return {path, file} for each file in or below the dropped `entries`, without hidden ones.
async function listEntryFiles(entries, signal) {
  const files = [];
  for (const entry of entries) {
    signal.throwIfAborted();
    if (entry.name.startsWith(".")) continue;
    if (entry.isFile) {
      files.push({ path: entry.fullPath.slice(1), file: await new Promise((...callbacks) => entry.file(...callbacks)) });
      continue;
    }
    const reader = entry.createReader(); // returns the children in batches; the loop visits the appended ones
    for (let batch; (batch = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) entries.push(...batch);
  }
  return files;
}

// Yield the requests for `files`: several small files in one, and a large file in slices.
function* splitIntoChunks(files) {
  let chunk = { offset: 0, byteCount: 0, parts: [] };
  for (const { path, file } of files) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += MAX_CHUNK_BYTES) {
      const blob = file.slice(offset, offset + MAX_CHUNK_BYTES);
      const isFull = chunk.byteCount + blob.size > MAX_CHUNK_BYTES || chunk.parts.length === MAX_CHUNK_FILE_COUNT;
      if (isFull || chunk.offset !== offset) {
        yield chunk;
        chunk = { offset, byteCount: 0, parts: [] };
      }
      chunk.parts.push({ path, blob });
      chunk.byteCount += blob.size;
    }
  }
  yield chunk;
}

// Post to an upload endpoint and return its JSON. Throw an Error whose message is for the user.
async function postUploadRequest(path, fields, { parts = [], ...options } = {}) {
  const body = new FormData();
  body.set("csrf_token", uploadForm.elements.csrf_token.value);
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  for (const part of parts) body.append("files", part.blob, part.path);
  const response = await fetch(`/import/upload/${path}`, { method: "POST", body, ...options }).catch(() => {
    throw new Error("The upload was interrupted. Check that msgbrowse is running and the files are readable, then choose them again.");
  });
  const result = await response.json().catch(() => ({ error: "This page is out of date. Reload it and choose the files again." }));
  if (result.error) throw new Error(result.error);
  return result;
}

function showUploadProgress(sentBytes, totalBytes) {
  const fraction = totalBytes ? sentBytes / totalBytes : 0;
  getById("upload-status").textContent = `Copying the files: ${Math.floor(fraction * 100)}%`;
  getById("upload-progress").querySelector("progress").value = fraction;
}

// Show either the progress bar or the drop zone with `errorText`, and move the focus there.
function showUploadState(isUploading, errorText = "") {
  getById("drop-zone").hidden = isUploading;
  getById("upload-progress").hidden = !isUploading;
  getById("upload-progress").querySelector("progress").removeAttribute("value");
  getById("upload-status").textContent = "Looking through the files…";
  Object.assign(getById("upload-error"), { textContent: errorText, hidden: !errorText });
  uploadForm.querySelector(isUploading ? "#upload-progress button" : "input[type=file]").focus();
}

// Upload the files that `listFiles(signal)` returns, then open the job's page.
async function uploadFiles(listFiles) {
  if (uploadController) return;
  const { signal } = (uploadController = new AbortController());
  showUploadState(true);
  let id;
  try {
    const files = await listFiles(signal);
    if (!files.length) throw new Error("That holds no files. Choose an export.");
    const totalBytes = files.reduce((sum, { file }) => sum + file.size, 0);
    ({ id } = await postUploadRequest("begin", { byte_count: totalBytes, file_count: files.length }));
    signal.onabort = () => postUploadRequest(`${id}/cancel`, {}, { keepalive: true }).catch(() => {});
    if (signal.aborted) signal.onabort();
    let sentBytes = 0;
    for (const { offset, byteCount, parts } of splitIntoChunks(files)) {
      showUploadProgress(sentBytes, totalBytes);
      await postUploadRequest(`${id}/chunk`, { offset }, { parts, signal });
      sentBytes += byteCount;
    }
    const fields = uploadForm.elements.ask_owner?.checked ? { ask_owner: 1 } : {};
    const { url } = await postUploadRequest(`${id}/finish`, fields, { signal });
    uploadController = null;
    location.assign(url);
  } catch (error) {
    showUploadState(false, signal.aborted ? "" : error.message);
    uploadController.abort(); // deletes the partial copy
    uploadController = null;
  }
}

// Highlight the drop zone while files are dragged over the page, and upload them when they are dropped.
function handleDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // otherwise a drop beside the drop zone replaces the page with the file
  getById("drop-zone").classList.toggle("is-active", event.type === "dragover");
  if (event.type !== "drop") return;
  // The items are readable only during the event. An item without an entry is not on disk, such as a mail attachment.
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const entries = items.map((item) => item.webkitGetAsEntry());
  const virtualFiles = items.filter((_, index) => !entries[index]).map((item) => item.getAsFile());
  uploadFiles(async (signal) => [
    ...virtualFiles.map((file) => ({ path: file.name, file })),
    ...(await listEntryFiles(entries.filter(Boolean), signal)),
  ]);
}

if (uploadForm) {
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, handleDrag);
  uploadForm.addEventListener("change", ({ target: input }) => {
    if (input.name === "ask_owner" && getById("pick-folder")) getById("pick-folder").search = input.checked ? "ask_owner=1" : "";
    if (!input.files?.length) return;
    const files = [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
    input.value = ""; // so that selecting the same files again fires another event
    uploadFiles(() => files);
  });
  getById("upload-progress").querySelector("button").addEventListener("click", () => uploadController?.abort());
  // A page loses access to the files when it is unloaded, so ask first, and delete the partial copy.
  addEventListener("beforeunload", (event) => uploadController && event.preventDefault());
  addEventListener("pagehide", () => uploadController?.abort());
  addEventListener("pageshow", (event) => event.persisted && showUploadState(false));
}

// Update the progress of the running import, and reload the page when the import ends.
async function pollImportJob() {
  while (true) {
    await sleep(POLL_INTERVAL_MS);
    const page = await fetchPage(location.href).catch(() => null);
    getById("offline").hidden = Boolean(page);
    if (!page) continue;
    if (!page.getElementById("job-progress")) return location.reload();
    // The form stays, so that its button keeps the focus.
    for (const selector of ["#job-status", "#job-progress progress"]) {
      const [current, updated] = [document, page].map((root) => root.querySelector(selector));
      if (!current.isEqualNode(updated)) current.replaceWith(updated);
    }
  }
}

if (getById("job-progress")) pollImportJob();
