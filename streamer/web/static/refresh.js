// Fetches the page again, and swaps in its live parts without disturbing the reader.
"use strict";

const PAUSE_MS = 3000;
const PATIENCE_MS = 20000;

function swap(old, fresh) {
  const opened = new Set([...old.querySelectorAll("details[open]")].map((each) => each.dataset.key));
  for (const each of fresh.querySelectorAll("details")) each.open = opened.has(each.dataset.key);
  if (old.isEqualNode(fresh)) return;

  const scrolled = [...old.querySelectorAll(".scroll")].map((each) => [each.scrollLeft, each.scrollTop]);
  const focused = [...old.querySelectorAll("a, summary")].indexOf(document.activeElement);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((each, position) => each.scrollTo(...(scrolled[position] ?? [0, 0])));
  fresh.querySelectorAll("a, summary")[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("content")) throw new Error("a proxy answered in the server's place");
  if (page.title !== document.title) return location.reload();

  const selection = getSelection();
  for (const old of document.querySelectorAll("[data-live]")) {
    const isSelected = !selection.isCollapsed && selection.containsNode(old, true);
    if (!isSelected && !old.matches(":active")) swap(old, page.getElementById(old.id));
  }
}

async function keepFresh() {
  if (!document.hidden) {
    const isOffline = await refresh().then(() => false, () => true);
    document.getElementById("offline").hidden = !isOffline;
    document.getElementById("freshness").hidden = isOffline;
  }
  setTimeout(keepFresh, PAUSE_MS);
}

setTimeout(keepFresh, PAUSE_MS);
