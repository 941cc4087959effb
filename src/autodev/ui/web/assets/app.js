// The page as a whole. Its address says what is shown: #RUN/TAB/STEP.

const main = h("main", {tabindex: -1});
let opened = null;

function route() {
  const [named, tab, step] = location.hash.slice(1).split("/"), id = SHARED?.run.summary.run_id ?? named;
  if (id && id !== opened?.id) {
    opened?.close();
    opened = runView(id);
    fill(main, opened.node);
    scrollTo(0, 0);
    runs?.mark(id);
  }
  opened?.go(tab, Math.max(parseInt(step), 0));
}

function openLatest([latest], error) {
  if (opened) return;
  if (latest) location.replace(`#${latest.run_id}`);
  else fill(main, empty(error?.message ?? "No runs here yet. Start one with `autodev run`, and it will appear."));
}

const runs = SHARED ? null : runsView(openLatest);
const skip = h("button.skip", {type: "button", onclick: () => main.focus()}, "Skip to the run");
document.body.className = SHARED ? "shared" : "served";
add(document.body, runs ? [skip, runs.node] : h("div.bar", brand()), main);
addEventListener("hashchange", route);
addEventListener("keydown", event => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
route();
