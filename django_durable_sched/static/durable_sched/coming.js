// Makes the picture one stop for the Tab key, where it would be one for each hour. The arrow keys move between its hours.
"use strict";
{
  const picture = document.querySelector("[data-arrows]");
  const links = [...picture.querySelectorAll("a")];
  const stopAt = (link) => links.forEach((each) => (each.tabIndex = each === link ? 0 : -1));
  const inColumn = (cell, row) => row?.cells[cell.cellIndex].querySelector("a");

  picture.addEventListener("focusin", (event) => stopAt(event.target));
  picture.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const index = links.indexOf(event.target);
    const cell = event.target.closest("td");
    const right = getComputedStyle(picture).direction === "rtl" ? -1 : 1;
    const target = {
      ArrowRight: links[index + right],
      ArrowLeft: links[index - right],
      ArrowUp: inColumn(cell, cell?.parentNode.previousElementSibling),
      ArrowDown: inColumn(cell, cell?.parentNode.nextElementSibling),
      Home: links[0],
      End: links.at(-1),
    }[event.key];
    if (!target) return;
    event.preventDefault();
    target.focus();
  });
  stopAt(picture.querySelector("[aria-current]") ?? links[0]);
}
