// Where the data comes from: the page itself, if it was made to be shared, or else the server.

const SHARED = JSON.parse(document.getElementById("data").textContent);
const LEFT_OUT = "This diff was left out, to keep the page small. `autodev view` shows it.";

async function ask(route, parameters) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`/${route}?${new URLSearchParams({...parameters, token})}`).catch(() => {
    throw new Error("The viewer has stopped. Start `autodev view` again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const source = {
  news: async (run, seen, state) => (SHARED ? SHARED.run : ask("run", {run, seen, state})),
  attempts: async run => (SHARED ? SHARED.attempts : ask("attempts", {run})),
  async diff(run, old, now) {
    if (old === now) return {files: []};
    if (SHARED) return SHARED.diffs[`${old} ${now}`] ?? {error: LEFT_OUT};
    return ask("diff", {run, old, new: now}).catch(error => ({error: error.message}));
  },
};

// Calls `work` until `signal` aborts. A tab that nobody sees asks for nothing, and catches up when it is back.
async function poll(milliseconds, signal, work, report) {
  while (!signal.aborted) {
    const error = await work().then(() => null, error => error);
    if (signal.aborted) return;
    report(error);
    if (SHARED) return;
    await new Promise(wake => setTimeout(wake, error ? 2000 : milliseconds));
    if (document.hidden) await new Promise(wake => document.addEventListener("visibilitychange", wake, {once: true}));
  }
}
