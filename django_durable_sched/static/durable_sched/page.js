// Conveniences for the admin's pages. Every page works without this script.
"use strict";

// A double click on "Run now" must not run the job twice.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button.ds-button")) event.preventDefault();
});
