// What makes the pages pleasant. Each of them works without it.
"use strict";
{
  // Ties the buttons above a list to its checkboxes. Shift selects a range.
  function trackSelection(all) {
    const boxes = [...all.form.querySelectorAll('[name="_selected_action"]')];
    const label = document.getElementById("ds-selected");
    const across = document.getElementById("ds-across");
    let last = null;

    const update = () => {
      const count = boxes.filter((box) => box.checked).length;
      all.checked = count === boxes.length;
      all.indeterminate = count > 0 && !all.checked;
      label.textContent = count ? `${label.dataset.some} ${count}` : label.dataset.none;
      for (const button of all.form.querySelectorAll('[name="action"]')) button.disabled = !count;
      if (across) {
        across.hidden = !all.checked;
        across.control.checked &&= all.checked;
      }
    };

    all.addEventListener("change", () => {
      for (const box of boxes) box.checked = all.checked;
      update();
    });
    boxes.forEach((box, index) => {
      box.addEventListener("click", (event) => {
        if (event.shiftKey && last !== null) {
          for (const each of boxes.slice(Math.min(last, index), Math.max(last, index))) each.checked = box.checked;
          boxes[last].checked = box.checked;
        }
        last = index;
        update();
      });
    });
    addEventListener("pageshow", update);
    update();
  }

  // A double click on "Run now" must not run the job twice.
  function ignoreDoubleClicks() {
    document.addEventListener("click", (event) => {
      if (event.detail > 1 && event.target.closest("button.ds-button")) event.preventDefault();
    });
  }

  const all = document.getElementById("ds-all");
  if (all) trackSelection(all);
  ignoreDoubleClicks();
}
