// A link that only changes what a list shows keeps that list in view, and keeps the focus.
"use strict";

const CONTROLS = ".tabs, .pager, .moves";
const ROOM_PX = 12;

function startOfList(controls) {
  const card = controls.closest(".card") ?? document.getElementById("content");
  return controls.matches(".moves") ? controls : (card.querySelector(".tabs") ?? card);
}

function alikeControls(kind) {
  return [...document.querySelectorAll(CONTROLS)].filter((each) => each.classList.contains(kind));
}

function rememberPlace(event) {
  const link = event.target.closest("a");
  const controls = link?.closest(CONTROLS);
  if (!controls || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const kind = controls.classList[0];
  const index = alikeControls(kind).indexOf(controls);
  const top = startOfList(controls).getBoundingClientRect().top;
  sessionStorage.setItem("place", JSON.stringify({ address: link.href, words: link.textContent, kind, index, top }));
}

function restorePlace() {
  const place = JSON.parse(sessionStorage.getItem("place"));
  sessionStorage.removeItem("place");
  const controls = place?.address === location.href && alikeControls(place.kind)[place.index];
  if (!controls) return;
  // The next page of a long list is read from its first row.
  scrollBy(0, startOfList(controls).getBoundingClientRect().top - Math.max(place.top, ROOM_PX));
  const links = [...controls.querySelectorAll("a")];
  const same = controls.querySelector("[aria-current]") ?? links.find((each) => each.textContent === place.words);
  (same ?? links[0])?.focus({ preventScroll: true });
}

document.addEventListener("click", rememberPlace);
restorePlace();
