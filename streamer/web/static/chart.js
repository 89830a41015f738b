// Pictures: bringing the chosen cell or box into view, arrow keys, and choosing a range.
"use strict";

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

for (const frame of document.querySelectorAll("[data-centre]")) {
  const inner = frame.querySelector(frame.dataset.centre)?.getBoundingClientRect();
  const outer = frame.getBoundingClientRect();
  if (!inner) continue;
  frame.scrollBy(inner.x + inner.width / 2 - outer.x - outer.width / 2, inner.y + inner.height / 2 - outer.y - outer.height / 2);
  frame.querySelector(".node.focus")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

document.addEventListener("keydown", (event) => {
  const [down, across] = STEPS[event.key] ?? [];
  const cell = event.target.closest(".chart td");
  if (!cell || down === undefined || event.altKey) return;
  event.preventDefault();
  const rows = cell.closest("table").rows;
  let [row, column] = [cell.parentElement.rowIndex + down, cell.cellIndex + across];
  for (; rows[row] && column > 0 && column < rows[0].cells.length; row += down, column += across) {
    const next = rows[row].cells[column]?.querySelector("a");
    if (next) return next.focus();
  }
});

document.addEventListener("click", (event) => {
  const last = event.target.closest("[data-range] a.square");
  const first = last?.closest("table").querySelector("[aria-current]");
  if (!event.shiftKey || !first) return;
  event.preventDefault();
  const isBackwards = last.closest("[data-segments]")
    ? last.parentElement.cellIndex < first.parentElement.cellIndex
    : first.compareDocumentPosition(last) & Node.DOCUMENT_POSITION_PRECEDING;
  const ends = isBackwards ? [last, first] : [first, last];
  const address = new URL(last.closest("[data-range]").dataset.range, location);
  address.searchParams.set("from_partition", ends[0].dataset.key);
  address.searchParams.set("to_partition", ends[1].dataset.key);
  location.assign(address);
});
