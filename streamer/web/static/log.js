// Follows a run's log: it fetches what is new, and stays at the end unless the reader has scrolled away.
"use strict";

const LIVE_PAUSE_MS = 1000;
const QUIET_PAUSE_MS = 3000;
const LOG_PATIENCE_MS = 60000;
const KEPT_CHARACTERS = 2 ** 21;
// A run that has timed out may still be taken, or its job may still be printing.
const ENDED = ["succeeded", "failed", "cancelled"];

const log = document.getElementById("log");
const logState = document.getElementById("log-state");
let position = "";
let openAttempt = null;
let characters = 0;

function add(tag, text) {
  log.append(Object.assign(document.createElement(tag), { textContent: text }));
  characters += text.length;
}

function show(attempt) {
  const which = `${attempt.group}/${attempt.attempt}`;
  if (which !== openAttempt) add("h3", `Attempt ${attempt.attempt}`);
  openAttempt = attempt.status === "started" ? which : null;
  if (attempt.output === null) return add("p", "Its runner sends no logs.");
  const text = attempt.output.replace(/\r\n?/g, "\n");
  const last = log.lastElementChild;
  // A block for each piece spares the browser laying all of it out again, but a line must stay in one block.
  if (last.tagName === "PRE" && !last.lastChild.data.endsWith("\n") && text) {
    last.append(text);
    characters += text.length;
  } else if (text) add("pre", text);
  if (!openAttempt) add("p", attempt.message ?? `It ended: ${attempt.status.replace("_", " ")}.`);
}

function dropOldest() {
  while (characters > KEPT_CHARACTERS && log.children.length > 1) {
    characters -= log.firstElementChild.textContent.length;
    log.firstElementChild.remove();
    log.classList.add("cut");
  }
}

async function readLog() {
  const address = `${log.dataset.source}?${new URLSearchParams({ position })}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(LOG_PATIENCE_MS) });
  const page = await response.json();
  if (!response.ok) throw new Error(page.error);
  const isAtEnd = !position || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  if (!position) log.replaceChildren();
  log.classList.add("read");
  position = page.position;
  page.attempts.forEach(show);
  dropOldest();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
  logState.textContent = page.warnings[0] ?? (page.running ? "is live" : "");
  return page;
}

async function followLog() {
  let page = null;
  try {
    if (!(document.hidden && position)) page = await readLog();
  } catch (error) {
    logState.textContent = `cannot be read just now: ${error.message}`;
  }
  if (page?.running) setTimeout(followLog, LIVE_PAUSE_MS);
  else if (!ENDED.includes(page?.status)) setTimeout(followLog, QUIET_PAUSE_MS);
}

followLog();
