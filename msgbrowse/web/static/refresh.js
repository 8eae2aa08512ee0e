// Submit a form or button that has `data-refreshes` with fetch, and replace only the elements that have
// `data-refresh-target`, so that the scroll position, the focus and the ticked boxes stay.
"use strict";

let isSubmitting = false;
let submissionCount = 0; // lets progress.js discard a page that it fetched before a submission

// Give `element` the content of its counterpart in `page`, and keep the state of its checkboxes and <details>.
// The element itself stays, because a new one would not match :target.
function replaceFromPage(element, page) {
  const replacement = page.getElementById(element.id);
  for (const control of queryAll("input[type=checkbox][id], details[id]", element)) {
    const [counterpart, property] = [page.getElementById(control.id), control.matches("input") ? "checked" : "open"];
    if (counterpart) counterpart[property] = control[property];
  }
  if (!replacement) return;
  element.hidden = replacement.hidden;
  element.replaceChildren(...replacement.childNodes);
}

// Return a function that, after a refresh, focuses the same control or else the row that took its position.
function rememberFocus(control) {
  const target = control.closest("[data-refresh-target]");
  const row = control.closest("li");
  const rowSelector = row?.matches(".review > li") ? ".review > li" : ".rows:not(.review) > li";
  const rowIndex = target ? queryAll(rowSelector, target).indexOf(row) : -1;
  const nextRowId = row?.nextElementSibling?.id;
  return () => {
    const rows = rowIndex < 0 ? [] : queryAll(rowSelector, getById(target.id));
    const nextRow = getById(nextRowId) ?? rows[Math.min(rowIndex, rows.length - 1)];
    const successor = nextRow?.matches("[tabindex]") ? nextRow : nextRow?.querySelector("input, button");
    (getById(control.id) ?? successor)?.focus();
  };
}

// This listens in the capture phase, so that on these pages a notice's Undo is handled here and not in forms.js.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const isUndo = form.closest("#notices") && getById("facts")?.matches("[data-refresh-target]");
  if (!isUndo && !submitter?.closest("[data-refreshes]")) return;
  event.preventDefault();
  event.stopPropagation();
  if (isSubmitting) return;
  isSubmitting = true;
  submissionCount += 1;
  const url = submitter.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, submitter));
  const page = await fetchPage(url, { method: "POST", body }).catch(() => null);
  isSubmitting = false;
  const targets = queryAll("[data-refresh-target]");
  if (!targets.every((target) => page?.getElementById(target.id))) {
    // A normal submission displays the error, the login page or the question that the server answered with.
    const fields = [...body].map(([name, value]) => Object.assign(document.createElement("input"), { name, value }));
    const fallback = Object.assign(document.createElement("form"), { method: "post", action: url, hidden: true });
    fallback.append(...fields);
    document.body.append(fallback);
    return fallback.submit();
  }
  const restoreFocus = rememberFocus(submitter);
  for (const target of targets) replaceFromPage(target, page);
  getById("notices").replaceChildren(...queryAll(".notice", page));
  restoreFocus();
  updateMergeControls();
}, true);

// The list of suggested merges: the count on its button, and "Tick all".
const getCheckboxes = (root) => queryAll("input[type=checkbox]", root);

// Update the labels of the merge and "Tick all" buttons from the checkboxes.
function updateMergeControls() {
  for (const button of queryAll("[data-counts-checked]")) {
    const count = getCheckboxes(button.form).filter((box) => box.checked).length;
    button.textContent = count ? `Merge ${count} ${count === 1 ? "pair" : "pairs"}` : "Merge the ticked pairs";
  }
  for (const button of queryAll("[data-toggles-all]")) {
    button.hidden = false;
    button.textContent = getCheckboxes(button.closest("section")).every((box) => box.checked) ? "Tick none" : "Tick all";
  }
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-toggles-all]")) return;
  const boxes = getCheckboxes(target.closest("section"));
  const isChecked = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = isChecked;
  updateMergeControls();
});
document.addEventListener("change", updateMergeControls);
addEventListener("pageshow", updateMergeControls);
