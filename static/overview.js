// Keeps the overview's live refresh out of the reader's way. htmx morphs the page in place, so
// focus and scroll stay by themselves; this file guards what a morph would still undo.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const isRefresh = (event) => event.detail.ctx.sourceElement?.id === "overview";
  let isPaused = false;
  let hasFailed = false;

  function isSelecting() {
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(byId("overview"), true);
  }

  function showLiveness() {
    if (!window.htmx || !byId("overview")) return;
    const state = byId("live-state");
    const button = byId("live-pause");
    const [tone, text] =
      isPaused ? ["", state.dataset.paused]
      : hasFailed ? ["warn", state.dataset.stale]
      : isSelecting() ? ["", state.dataset.held]
      : ["ok", state.dataset.live];
    const action = isPaused ? button.dataset.resume : button.dataset.pause;
    state.className = `badge ${tone}`;
    // Writing the same text again would drop a selection that covers it.
    if (state.textContent !== text) state.textContent = text;
    if (button.textContent !== action) button.textContent = action;
    state.hidden = button.hidden = false;
    byId("reload").hidden = true;
  }

  document.addEventListener("htmx:before:request", (event) => {
    if (isRefresh(event) && (isPaused || document.hidden || isSelecting())) event.preventDefault();
  });

  document.addEventListener("htmx:finally:request", (event) => {
    const { status, response } = event.detail.ctx;
    if (isRefresh(event) && (response || status.startsWith("error"))) hasFailed = response?.status !== 200;
    showLiveness();
  });

  document.addEventListener("htmx:before:swap", (event) => {
    if (!isRefresh(event)) return;
    // Asked again, because the reader may have started while the answer was on its way.
    if (isPaused || isSelecting() || event.detail.ctx.response.status !== 200) return event.preventDefault();

    const { fragment } = event.detail.tasks[0];
    for (const open of document.querySelectorAll("#overview details[open]")) {
      fragment.getElementById(open.id)?.setAttribute("open", "");
    }
    // A row that moved under the pointer or the keyboard would get another mail requeued.
    const list = byId("exhausted");
    const isPointedAt = matchMedia("(hover: hover)").matches && list.querySelector("tbody:hover");
    list.toggleAttribute("hx-morph-skip", Boolean(isPointedAt || list.querySelector("tbody :focus")));
  });

  function closeDefinitions(except) {
    for (const about of document.querySelectorAll(".about[open]")) about.open = about === except;
  }

  document.addEventListener("click", ({ target }) => {
    closeDefinitions(target.closest(".about"));
    if (target.id === "live-pause") {
      isPaused = !isPaused;
      showLiveness();
    }
  });
  document.addEventListener("keydown", ({ key }) => key === "Escape" && closeDefinitions());
  for (const name of ["htmx:after:process", "selectionchange"]) document.addEventListener(name, showLiveness);
})();
