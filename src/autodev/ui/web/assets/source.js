// Where the data comes from: the page itself, if it was made to be shared, or else the server.

// The data that `show --html` put in the page, or null.
const EMBEDDED = JSON.parse(document.getElementById("data").textContent);
const LEFT_OUT = "This diff was left out, to keep the page small. `autodev view` shows it.";

async function fetchJson(route, parameters) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`/${route}?${new URLSearchParams({...parameters, token})}`).catch(() => {
    throw new Error("The viewer has stopped. Start `autodev view` again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const source = {
  update: async (run, seen, state) => (EMBEDDED ? EMBEDDED.run : fetchJson("run", {run, seen, state})),
  attempts: async (run, version) => (EMBEDDED ? EMBEDDED.attempts : fetchJson("attempts", {run, version})),
  async diff(run, oldTree, newTree) {
    if (oldTree === newTree) return {files: []};
    if (EMBEDDED) return EMBEDDED.diffs[`${oldTree} ${newTree}`] ?? {error: LEFT_OUT};
    return fetchJson("diff", {run, old: oldTree, new: newTree}).catch(error => ({error: error.message}));
  },
};

// Calls `work` until `signal` aborts, and after each call gives `report` its error or null.
// A browser tab that nobody sees asks for nothing, and catches up when it is back.
async function poll(milliseconds, signal, work, report = () => {}) {
  while (!signal.aborted) {
    const error = await work().then(() => null, error => error);
    if (signal.aborted) return;
    report(error);
    if (EMBEDDED) return;
    await new Promise(wake => setTimeout(wake, error ? 2000 : milliseconds));
    if (document.hidden) await new Promise(wake => document.addEventListener("visibilitychange", wake, {once: true}));
  }
}
