// The job form's live preview. The server works it out, with the code that will fire the job.
"use strict";
{
  const PAUSE_MS = 200;
  const form = document.getElementById("ds-job");
  const preview = document.getElementById("ds-preview");
  const failed = document.getElementById("ds-preview-failed");
  let timer;
  let latest = 0;

  function showErrors(errors) {
    for (const [name, messages] of Object.entries(errors)) {
      const box = document.getElementById(`id_${name}_error`);
      if (!box) continue;
      box.textContent = messages.join(" ");
      document.getElementById(`id_${name}`)?.setAttribute("aria-invalid", messages.length > 0);
    }
  }

  async function update() {
    const ours = ++latest;
    const body = new FormData(form);
    body.delete("payload");
    const answer = await fetch(form.dataset.previewUrl, { method: "POST", body, redirect: "manual" })
      .then((response) => response.json())
      .catch(() => null);
    if (ours !== latest) return; // answers may overtake each other
    failed.hidden = answer !== null;
    preview.hidden = answer === null;
    if (answer === null) return;
    preview.replaceChildren(...new DOMParser().parseFromString(answer.html, "text/html").body.childNodes);
    showErrors(answer.errors);
  }

  form.addEventListener("input", (event) => {
    if (!event.target.matches('.ds-schedule *, [name="name"], [name="tenant"], [name="max_runs"], [name$="s_at"]')) return;
    clearTimeout(timer);
    timer = setTimeout(update, PAUSE_MS);
  });

  // A browser suggests only the zones that match what the box holds, so typing must replace it.
  form.elements.timezone.addEventListener("focus", (event) => event.target.select());
  form.querySelector('[aria-invalid="true"]')?.focus();
}
