// Follows a run: when the store has changed, fetch this page again and swap its content.
const light = document.querySelector(".live");
let version = light.dataset.version;

async function refresh() {
  const answer = await fetch("version");
  if (!answer.ok) throw new Error(answer.statusText);
  const newest = await answer.text();
  if (newest === version || !getSelection().isCollapsed) return;
  const html = await (await fetch(location.href)).text();
  document.querySelector("main").replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("main"));
  version = newest;
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    light.textContent = "live";
  } catch {
    light.textContent = "disconnected";
  }
  light.classList.toggle("lost", light.textContent !== "live");
  // A large store is asked less often, so that the dashboard never keeps a core busy.
  setTimeout(follow, 1000 + 4 * (performance.now() - began));
}

follow();
