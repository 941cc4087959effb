// The Timeline tab: the run's rows, with the filters above them.

const ENTRIES_PER_FRAME = 600;
const ROWS_MARKED_AT_ONCE = 5; // the other matches of a search are opened and marked as they near the screen

// A strip for each agent, with a mark for each step that it took. A click goes to that step.
function lanesView(run) {
  const count = run.steps.length;
  const width = count > 120 ? 1 : 0.86;
  const marks = steps => steps.map(({step}) => `M${step - 1} 0h${width}v1h-${width}z`).join("");
  const onclick = event => {
    const box = event.currentTarget.getBoundingClientRect();
    const step = Math.min(count, Math.floor((event.clientX - box.left) / box.width * count) + 1);
    location.hash = new Address(address.hash).set({step, y: null}).hash;
  };
  return run.team.map(name => {
    const steps = run.steps.filter(step => step.agent === name);
    const failed = steps.filter(step => step.failed);
    const label = `${name}: ${pluralize(steps.length, "step")}, ${number(failed.length)} with a failed command`;
    const shape = {viewBox: `0 0 ${count || 1} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label};
    const lane = h(`svg.${run.colour(name)}`, {...shape, onclick},
      h("path", {d: marks(steps)}),
      h("path.bad", {d: marks(failed), transform: "translate(0 .72) scale(1 .28)"}));
    return [run.agentName(name), lane];
  });
}

function timelineFooter(run) {
  if (run.isLive) return h("span.badge.live", "working");
  if (run.summary.stop_reason === "running") return `The run had come this far on ${fullDateTime(run.summary.now)}.`;
  return [badge(stateOf(run.summary)), " ", h("a", {href: run.link("evidence")}, "See the evidence")];
}

function timelineTab(run) {
  const rows = new TimelineRows(run);
  const lanes = h("div.lanes");
  const agentButtons = h("div");
  const matchCount = h("span.aside", {role: "status"});
  const noMatch = h("div");
  const footer = h("p.pending");
  const search = h("input", {type: "search", placeholder: "Search steps and output", "aria-label": "Search",
    oninput: () => changeFilter({search: search.value})});
  const showAll = h("button", {type: "button", onclick: toggleAllOutput}, "Show all output");
  const toolbar = h("div.toolbar.sticky", agentButtons, search, matchCount, showAll);
  const position = new TimelinePosition(run, rows.list, rows.stepNodes, toolbar);
  const unmarkedRows = new Map(); // the matches that are not marked yet, by their element
  const nearScreen = new IntersectionObserver(markRowsNearScreen, {rootMargin: "800px"});
  let agent = null;
  let pattern = null;

  function markRowsNearScreen(sightings) {
    for (const {target, isIntersecting} of sightings) {
      if (!isIntersecting) continue;
      unmarkedRows.get(target)?.mark(pattern);
      unmarkedRows.delete(target);
      nearScreen.unobserve(target);
    }
  }

  function matches(row) {
    if (agent && row.agent !== agent) return false;
    return !pattern || row.texts.some(text => pattern.test(text));
  }

  function applyFilter(changedRows) {
    for (const row of changedRows) {
      row.node.hidden = !matches(row);
      row.mark(null);
    }
    if (pattern) markRows(changedRows.filter(row => !row.node.hidden));
    const count = rows.all.filter(row => !row.node.hidden).length;
    const isFiltered = Boolean(agent || pattern);
    fill(matchCount, isFiltered && `${number(count)} shown`);
    fill(noMatch, isFiltered && count === 0 && h("p.empty", noMatchMessage()));
  }

  function markRows(found) {
    const first = Math.max(found.findIndex(row => row.node === rows.stepNodes.get(address.step)), 0);
    for (const [index, row] of found.entries()) {
      if (index >= first && index < first + ROWS_MARKED_AT_ONCE) {
        row.mark(pattern);
      } else {
        unmarkedRows.set(row.node, row);
        nearScreen.observe(row.node);
      }
    }
  }

  function noMatchMessage() {
    if (!pattern) return `There is no step by ${agent}.`;
    return agent ? `No step by ${agent} matches "${search.value}".` : `No step matches "${search.value}".`;
  }

  // When a filter is widened, the rows that come back must not push the reader's match off the screen.
  function changeFilter(change) {
    const isWidened = change.agent === null || (address.get("search") ?? "").length > change.search?.length;
    if (isWidened && address.step === null && !position.isFollowing) {
      saveAddress({step: position.firstStepInSight(), y: null});
    }
    saveAddress({...change, closed: null});
    applyAddress();
    position.showMatch();
  }

  function toggleAllOutput() {
    saveAddress({output: address.get("output") ? null : "all", open: null, closed: null});
    refreshDisclosures(rows.list);
    applyAddress();
  }

  function applyAddress() {
    agent = address.get("agent");
    pattern = searchPattern(address.get("search"));
    search.value = address.get("search") ?? "";
    showAll.setAttribute("aria-pressed", address.get("output") === "all");
    nearScreen.disconnect();
    unmarkedRows.clear();
    // A long run is drawn over several frames, so that its start can be read at once.
    const needsAllRows = run.isLive || address.options.size > 0 || address.step !== null;
    draw(needsAllRows ? Infinity : ENTRIES_PER_FRAME);
    applyFilter(rows.all);
    position.restore();
  }

  function show() {
    applyAddress();
    // A link to a step highlights it. An address with a distance only records how far the reader had scrolled.
    if (address.get("y") !== null) return;
    rows.stepNodes.get(address.step)?.focus({preventScroll: true});
    if (pattern) position.showMatch();
  }

  function drawAgentButtons() {
    const options = [[null, "All"], ...run.team.map(name => [name, run.agentName(name)])];
    if (!agentButtons.firstChild || agentButtons.firstChild.children.length !== options.length) {
      fill(agentButtons, choice("Agent", options, name => changeFilter({agent: name})));
    }
    agentButtons.firstChild.press(agent);
  }

  function draw(limit) {
    const changedRows = rows.draw(limit);
    if (!rows.isComplete && !run.signal.aborted) requestAnimationFrame(() => setTimeout(update));
    if (agent || pattern) applyFilter(changedRows);
    if (run.team.length > 1) drawAgentButtons();
    fill(lanes, run.steps.length && lanesView(run));
    fill(footer, timelineFooter(run));
  }

  function update() {
    draw(run.isLive ? Infinity : ENTRIES_PER_FRAME);
    position.update();
  }

  const node = h("div", lanes, toolbar, rows.list, noMatch, footer, position.button);
  return {node, update, show, onMove: distance => position.onMove(distance)};
}
