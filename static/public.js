// Comforts for the public pages, which all work without them.

// Back and Reload then ask for the form afresh, where the browser would show its own error page.
history.replaceState(null, "", location.href);

for (const button of document.querySelectorAll(".reveal")) {
  const input = button.parentElement.querySelector("input");
  const toggle = () => {
    input.type = input.type === "password" ? "text" : "password";
    [button.textContent, button.dataset.other] = [button.dataset.other, button.textContent];
  };
  button.hidden = false;
  button.addEventListener("click", toggle);
  // A browser would remember a visible password as ordinary text.
  input.form.addEventListener("submit", () => input.type === "text" && toggle());
}

const cooldown = document.getElementById("cooldown");
if (cooldown) {
  let notice, readyAt;
  const countDown = () => {
    const current = document.querySelector("[data-cooldown]");
    if (current !== notice) {
      notice = current;
      readyAt = Date.now() + 1000 * notice.dataset.cooldown;
    }
    const seconds = Math.ceil((readyAt - Date.now()) / 1000);
    const { waiting, ready } = cooldown.dataset;
    const text = seconds > 0 ? waiting.replace("#", seconds) : ready;
    if (cooldown.textContent !== text) cooldown.textContent = text;
  };
  countDown();
  setInterval(countDown, 250);
}

// Keeps the notice true where there is no htmx: its CDN is out of reach, or the page is a frame.
async function pollNotice() {
  let notice;
  while ((notice = document.querySelector("#notice[data-poll]"))) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * notice.dataset.poll));
    try {
      const reply = await fetch(notice.getAttribute("hx-get"));
      if (reply.status === 404) return location.reload();
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const newer = page.getElementById("notice");
      if (newer) notice.replaceWith(newer);
    } catch {
      // The network is away. The next round tries again.
    }
  }
}
addEventListener("load", () => window.htmx || pollNotice());

// The address goes along to /forgot, also before the login form has been sent.
const email = document.getElementById("email");
document.getElementById("forgot")?.addEventListener("click", () => (sessionStorage.typed = email.value));
if (email && location.pathname.endsWith("/forgot")) {
  email.value = sessionStorage.typed || email.value;
  sessionStorage.removeItem("typed");
}
