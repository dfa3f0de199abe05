// The REST API's pages: indents their JSON, and sends their forms as a program would.
"use strict";

function indented(text) {
  // A number is kept as it was written, since JavaScript would round a large one.
  const exact = (key, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  try {
    return JSON.stringify(JSON.parse(text, exact), null, 2);
  } catch {
    return text; // a proxy's error page, or no body
  }
}

async function send(form) {
  const {csrf, csrfHeader} = document.body.dataset;
  try {
    const response = await fetch(location.pathname + location.search, {
      method: form.dataset.method,
      headers: {"Content-Type": "application/json", [csrfHeader]: csrf},
      body: form.querySelector("textarea")?.value,
      signal: AbortSignal.timeout(60000),
    });
    const status = `${response.status} ${response.statusText}`;
    return {status, made: response.headers.get("Location"), body: indented(await response.text())};
  } catch {
    return {status: "No answer. The request may have been carried out: check before you send it again."};
  }
}

for (const block of document.querySelectorAll("[data-json]")) block.textContent = indented(block.textContent);

// An empty value is a filter too: `?tenant=` asks for the rows that have none.
document.querySelector(".filters")?.addEventListener("formdata", ({formData}) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

for (const form of document.querySelectorAll("form[data-method]")) {
  const [button, answer] = [form.querySelector("button"), form.querySelector("[role=status]")];
  button.disabled = false;
  // The second click of a double click can come after a quick answer, when the button is enabled again.
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.dataset.method === "DELETE" && !confirm(`Delete ${location.pathname}?`)) return;
    button.disabled = answer.hidden = true;
    const {status, made, body} = await send(form);
    answer.querySelector("b").textContent = status;
    Object.assign(answer.querySelector("a"), {href: made ?? "", textContent: made ?? "", hidden: !made});
    answer.querySelector("pre").textContent = body ?? "";
    button.disabled = answer.hidden = false;
  });
}
