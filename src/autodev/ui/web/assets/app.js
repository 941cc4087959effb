// The entry point, which builds the page and shows what its address names.

const main = h("main", {tabindex: -1});
let openRun = null;

function route() {
  openRun?.leave();
  readAddress();
  if (EMBEDDED) address.run = EMBEDDED.run.summary.run_id;
  if (address.run && address.run !== openRun?.id) {
    openRun?.close();
    openRun = runView(address.run);
    fill(main, openRun.node);
    scrolling.moveTo(0);
  }
  runs?.draw();
  if (address.run) openRun.show();
  else if (openRun) location.replace(`#${openRun.id}`);
}

// Called each time that the runs are listed. It opens the latest, unless a run is open already.
function openLatest(runs, error) {
  if (openRun) return;
  const latest = runs.find(run => !["hook", "examiner"].includes(run.kind)) ?? runs[0];
  if (latest) location.replace(`#${latest.run_id}`);
  else fill(main, empty(error?.message ?? "No runs here yet. Start one with `autodev run`, and it will appear."));
}

// The filter of the list of runs stays as it is when the reader follows a link.
function keepRunsFilter(event) {
  const link = event.target.closest("a[href^='#']");
  if (link) link.setAttribute("href", new Address(link.hash).set({runs: address.get("runs")}).hash);
}

function focusSearchAtSlash(event) {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
}

const runs = EMBEDDED ? null : runsView(openLatest);
const skip = h("button.skip", {type: "button", onclick: () => main.focus()}, "Skip to the run");
document.body.className = EMBEDDED ? "shared" : "served";
add(document.body, runs ? [skip, runs.node] : h("div.bar", brand()), main);
scrolling.watch();
addEventListener("hashchange", route);
addEventListener("click", keepRunsFilter);
addEventListener("keydown", focusSearchAtSlash);
route();
