// Comforts for the dashboard. Every page and action works without them, and without htmx.
"use strict";

// The page gives the words, in its language.
const words = document.body.dataset;
const locale = document.documentElement.lang.replace(/^en$/, "en-GB");
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const day = { day: "numeric", month: "short" };
const formats = Object.fromEntries(
  Object.entries({
    clock: { ...clock, second: "2-digit" },
    short: { ...day, ...clock },
    dated: { ...day, year: "numeric", ...clock },
    full: { ...day, year: "numeric", ...clock, second: "2-digit", timeZoneName: "short" },
  }).map(([style, options]) => [style, new Intl.DateTimeFormat(locale, options)]),
);
const distances = new Intl.RelativeTimeFormat(locale);
const now = new Intl.RelativeTimeFormat(locale, { numeric: "auto" }).format(0, "second");
const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

function inWords(moment, style) {
  if (style === "relative") {
    const seconds = (moment - Date.now()) / 1000;
    const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    return unit ? distances.format(Math.trunc(seconds / size), unit) : now;
  }
  const isOtherYear = moment.getFullYear() !== new Date().getFullYear();
  return formats[style === "short" && isOtherYear ? "dated" : style].format(moment);
}

function showLocalTimes() {
  for (const time of document.querySelectorAll("time[data-style]")) {
    const moment = new Date(time.dateTime);
    const text = inWords(moment, time.dataset.style);
    // Writing the same text again would drop the reader's selection.
    if (time.textContent !== text) time.textContent = text;
    time.title = formats.full.format(moment);
  }
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copyFrom);
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(button.dataset.copy ?? source.value ?? source.innerText);
    button.textContent = words.copied;
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    if (source) source.select ? source.select() : getSelection().selectAllChildren(source);
    button.textContent = source ? words.copyByHand : words.notCopied;
  }
  setTimeout(() => (button.textContent = label), 2000);
}

function showSelection() {
  const boxes = [...document.querySelectorAll("[data-select]")];
  const chosen = boxes.filter((box) => box.checked).length;
  for (const all of document.querySelectorAll("[data-select-all]")) {
    all.checked = chosen > 0 && chosen === boxes.length;
    all.indeterminate = chosen > 0 && chosen < boxes.length;
  }
  for (const button of document.querySelectorAll("[data-on-selection]")) {
    button.disabled = chosen === 0;
    button.dataset.label ??= button.textContent;
    button.textContent = chosen ? button.dataset.onSelection.replace("#", chosen) : button.dataset.label;
  }
}

function showTrouble(text) {
  const trouble = document.getElementById("trouble");
  trouble.textContent = text;
  trouble.hidden = !text;
}

document.addEventListener("click", (event) => {
  const { target } = event;
  // By the second click of a double click, the next row's button may be under the pointer.
  if (event.detail > 1 && target.closest("form[method=post] button")) event.preventDefault();
  const copier = target.closest("[data-copy], [data-copy-from]");
  if (copier) copy(copier);
  target.closest("[data-dismiss]")?.closest(".notice").remove();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) {
    for (const box of document.querySelectorAll("[data-select]")) box.checked = target.checked;
  }
  showSelection();
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  const isTyping = event.target.closest("input, textarea, select");
  if (search && event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
  }
});

// htmx would swap a gateway's error page in, or blank the page for want of #page in it.
document.addEventListener("htmx:after:request", (event) => {
  const { response, text, hx } = event.detail.ctx;
  const isUsable = response.status < 400 || hx.redirect || text.includes('id="page"');
  showTrouble(isUsable ? "" : words.serverError.replace("#", response.status));
  if (!isUsable) event.preventDefault();
});

document.addEventListener("htmx:error", () => {
  showTrouble(words.noServer);
});

// The button that was pressed is gone: take the keyboard and the screen reader to the result.
document.addEventListener("htmx:after:swap", ({ detail }) => {
  if (detail.ctx.request.method === "POST") document.getElementById("flashes").focus({ preventScroll: true });
});

// A row's button redraws the page, with or without htmx. The ticks are carried over.
document.addEventListener("submit", ({ target }) => {
  const ticked = [...document.querySelectorAll("[data-select]:checked")].map((box) => box.value);
  if (target.method === "post" && ticked.length) sessionStorage.ticked = ticked.join(" ");
}, true);

function restoreTicks() {
  const ticked = (sessionStorage.ticked ?? "").split(" ");
  sessionStorage.removeItem("ticked");
  for (const box of document.querySelectorAll("[data-select]")) box.checked ||= ticked.includes(box.value);
}

function refresh() {
  showLocalTimes();
  restoreTicks();
  showSelection();
}

// Before the browser paints what was swapped in, so that UTC never flickers through.
document.addEventListener("htmx:before:settle", refresh);
window.addEventListener("pageshow", refresh);
setInterval(showLocalTimes, 15000);
refresh();

// A long bulk action goes on by itself, one request after another.
document.querySelector("form[data-continue]")?.requestSubmit();
