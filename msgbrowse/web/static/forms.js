// Forms: ignore double clicks, restore the input of a rejected form, and apply fact corrections in place.
"use strict";

// After the first click of a double click, another contact's Merge button may be under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

const getFormFields = (form) =>
  queryAll("input:not([type=hidden], [type=password], [type=radio]), select, textarea", form);

document.addEventListener("submit", ({ target: form }) => {
  if (form.method !== "post") return;
  const values = getFormFields(form).map((field) => field.value);
  saveSessionValue("submission", { action: form.getAttribute("action"), values });
});

// Put the values of a rejected `submission` back into its form, open the form and focus its first field.
function restoreFormValues(submission) {
  const form = queryAll("form[method=post]").find((form) => form.getAttribute("action") === submission.action);
  if (!form || !submission.values.length) return;
  getFormFields(form).forEach((field, n) => (field.value = submission.values[n]));
  form.closest("details")?.setAttribute("open", "");
  getFormFields(form)[0]?.focus();
}

if (document.querySelector(".notice.problem") && loadSessionValue("submission")) restoreFormValues(loadSessionValue("submission"));
saveSessionValue("submission", null);

// Submit a correction with fetch and replace only #facts, so that the transcript keeps its scroll position.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  const facts = getById("facts");
  if (!facts || !form.matches("[data-corrects]")) return;
  event.preventDefault();
  const url = event.submitter.getAttribute("formaction") ?? form.action;
  const page = await fetchPage(url, { method: "POST", body: new FormData(form) }).catch(() => null);
  const updatedFacts = page?.getElementById("facts");
  if (!page?.querySelector(".rail")) {
    form.action = url;
    return form.submit(); // a normal submission displays the error
  }
  const fact = event.submitter.closest(".fact");
  const focusCandidateIds = [fact, fact?.nextElementSibling, fact?.previousElementSibling].map((item) => item?.id);
  const scrollTop = facts.querySelector("[data-keep-scroll]")?.scrollTop;
  for (const details of queryAll(".apart[open]", facts)) page.getElementById(details.id)?.setAttribute("open", "");
  facts.replaceChildren(...(updatedFacts?.childNodes ?? []));
  facts.hidden = !updatedFacts;
  facts.querySelector("[data-keep-scroll]")?.scrollTo(0, scrollTop);
  getById("notices").replaceChildren(...queryAll(".notice", page));
  const next = focusCandidateIds.map((id) => getById(id)).find((item) => item && !item.closest(".apart:not([open])"));
  next?.querySelector("summary").focus({ preventScroll: true });
});
