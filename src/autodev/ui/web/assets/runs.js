// The list of runs, at the side. In a narrow window it folds into a bar at the top.

const LIST_MILLISECONDS = 1500;

const brand = () => h("span.brand", h("svg", {viewBox: "0 0 16 16", "aria-hidden": "true"},
  h("rect", {width: 16, height: 16, rx: 4}), h("path", {d: "m4.5 8.5 2.5 2.5 4.5-5.5"})), "AutoDev");

const kindOf = run => run.attempt || KIND_NAMES[run.kind];

// What the filter reads of a run: all that its row shows, and the start of its objective.
function searchedText(run) {
  const state = [stateOf(run), withSpaces(run.stop_reason), run.applied ? "applied" : ""];
  return [run.title, run.objective, run.run_id, run.repository, kindOf(run), ...state].join(" ").toLowerCase();
}

// Polls the list of runs, and calls onListed(runs, error) each time.
function runsView(onListed) {
  const list = h("ul");
  const heading = h("h2", "Runs");
  const search = h("input", {type: "search", placeholder: "Filter runs", "aria-label": "Filter runs", oninput: onFilter});
  const unfold = open => toggle.setAttribute("aria-expanded", node.classList.toggle("unfolded", open));
  const toggle = h("button", {type: "button", "aria-expanded": "false", onclick: () => unfold()}, "Runs");
  const node = h("aside", h("div.bar", brand(), toggle), h("nav.runs", {"aria-label": "Runs"}, heading, search, list));
  let listing = {runs: []};

  function onFilter() {
    saveAddress({runs: search.value});
    draw();
  }

  function rowView(run) {
    const reason = !["finished", "running"].includes(run.stop_reason) && withSpaces(run.stop_reason);
    const details = [!listing.repository && run.repository, dateTime(run.time), run.run_id.slice(-6),
      run.applied ? "applied" : reason];
    const link = {href: `#${run.run_id}`, "aria-current": run.run_id === address.run && "page", onclick: () => unfold(false)};
    return h("li", h("a", link, h("span.objective", run.title),
      kindOf(run) && h("span.kind", kindOf(run)),
      h("span.aside", badge(stateOf(run)), details.filter(Boolean).join(" \u00b7 "))));
  }

  function draw() {
    const query = address.get("runs") ?? "";
    const focused = list.contains(document.activeElement) && document.activeElement;
    const found = listing.runs.filter(run => searchedText(run).includes(query.toLowerCase()));
    search.value = query;
    fill(heading, listing.repository ? `Runs in ${listing.repository}` : "All runs");
    fill(list, found.map(rowView),
      query && !found.length && h("li.aside", {role: "status"}, `No run matches "${query}".`),
      listing.more && h("li.aside", prose(`And ${number(listing.more)} older: \`autodev view RUN\` opens one.`)));
    if (focused) [...list.querySelectorAll("a")].find(link => focused.hash.startsWith(link.hash))?.focus();
  }

  poll(LIST_MILLISECONDS, new AbortController().signal, async () => {
    const latest = await fetchJson("runs");
    if (JSON.stringify(latest) === JSON.stringify(listing)) return;
    listing = latest;
    draw();
  }, error => onListed(listing.runs, error));

  return {node, draw};
}
