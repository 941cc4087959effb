// The Timeline tab: each step with its commands, and the messages between steps. Rows are only ever added.

const ENTRIES_PER_FRAME = 600;
const ROWS_MARKED_AT_ONCE = 20; // the other matches of a search are opened and marked as they near the screen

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

// One row of the timeline: a step with its commands, a remark, or a check.
class Row {
  texts = []; // what the search reads
  pattern = null; // the search whose matches are opened and marked

  constructor(selector, agent) {
    this.node = h(`li${selector}`);
    this.agent = agent;
  }

  // Whether the marked search finds any of `texts`. A folded section that holds them is then opened.
  finds(texts) {
    return Boolean(this.pattern) && texts.some(text => this.pattern.test(text));
  }

  // Opens and marks the matches of a search, or with null takes the marks away.
  mark(pattern) {
    if (!pattern && !this.pattern) return;
    this.pattern = pattern;
    removeMarks(this.node);
    refreshDisclosures(this.node);
    if (pattern) markMatches(this.node, pattern);
  }
}

// The rows of a run's timeline, which are drawn from its entries in order.
class TimelineRows {
  list = h("ol.timeline");
  all = [];
  stepNodes = new Map(); // by the step's number
  entriesDrawn = 0;
  stepRow = null; // the row of the latest step
  running = null; // the command that has no result yet: its entry, its key and its element

  constructor(run) {
    this.run = run;
  }

  get isComplete() {
    return this.entriesDrawn === this.run.entries.length;
  }

  // Draws at most `limit` more entries, and returns the rows that were added or changed.
  draw(limit) {
    const {entries} = this.run;
    const changed = new Set();
    const end = Math.min(this.entriesDrawn + limit, entries.length);
    for (; this.entriesDrawn < end; this.entriesDrawn++) {
      const row = this.drawEntry(entries[this.entriesDrawn], entries[this.entriesDrawn + 1]);
      if (row) changed.add(row);
    }
    if (this.isComplete && this.running && !this.run.isLive) this.drawCommand(null);
    return [...changed];
  }

  drawEntry(entry, nextEntry) {
    if (entry.type === "check_started") return this.addCheck(entry);
    if (Object.hasOwn(REMARKS, entry.type)) return this.addRemark(entry);
    if (entry.type === "replied") this.addStep(entry);
    else if (entry.type === "command_started") this.startCommand(entry, nextEntry);
    else if (entry.type === "command_finished") this.finishCommand(entry);
    else if (entry.type === "snapshot") this.linkToChanges(entry.step);
    return this.stepRow;
  }

  addRow(selector, entry) {
    const row = new Row(selector, entry.agent);
    row.texts.push(entry.text);
    this.all.push(row);
    this.list.append(row.node);
    return row;
  }

  addCheck(entry) {
    const row = this.addRow(".check", entry);
    add(row.node, h("b", "Check "), h("code", entry.text), ` ${entry.copy}`);
    return row;
  }

  addRemark(entry) {
    const row = this.addRow("", entry);
    const agent = this.run.team.length > 1 && entry.agent;
    row.texts.push(REMARKS[entry.type].label);
    add(row.node, remarkView(entry, agent, String(this.entriesDrawn), () => row.finds([entry.text])));
    return row;
  }

  addStep(entry) {
    const {step, agent, usage, text} = entry;
    this.stepRow = this.addRow(`.step.${this.run.colour(agent)}`, entry);
    this.stepRow.node.tabIndex = -1;
    this.stepNodes.set(step, this.stepRow.node);
    const tokens = `${compact(usage.input_tokens)} in \u00b7 ${compact(usage.output_tokens)} out`;
    add(this.stepRow.node,
      h("a.number", {href: this.run.link("timeline", step), "aria-label": `Step ${step}`}, String(step)),
      h("div.byline", h("b", agent), h("span", tokens)),
      text.trim() && h("p.prose", prose(text)));
  }

  startCommand(entry, nextEntry) {
    this.running = {entry, key: String(this.entriesDrawn), node: h("div")};
    this.stepRow.node.append(this.running.node);
    this.stepRow.texts.push(entry.name, ...Object.values(entry.arguments));
    // If the result is already here, the empty element will do until the next entry replaces it.
    if (nextEntry?.type !== "command_finished") this.drawCommand(null);
  }

  finishCommand(entry) {
    this.drawCommand(entry);
    this.running = null;
    this.stepRow.texts.push(entry.text);
    if (entry.failed) this.stepRow.texts.push(FAILED_LABEL);
  }

  // Draws the running command again, with its result or with null.
  drawCommand(result) {
    const {entry, key, node} = this.running;
    const row = this.stepRow;
    const texts = [...Object.values(entry.arguments), result?.text ?? ""];
    const isOpenByDefault = () => Boolean(result?.failed) || address.get("output") === "all" || row.finds(texts);
    this.running.node = commandView(this.run, entry, result, key, isOpenByDefault);
    node.replaceWith(this.running.node);
  }

  linkToChanges(step) {
    const byline = this.stepNodes.get(step)?.querySelector(".byline");
    if (byline && !byline.querySelector("a") && this.run.changedAt(step)) {
      byline.append(h("a", {href: this.run.link("changes", step)}, "Changed files"));
    }
  }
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
    update(needsAllRows ? Infinity : ENTRIES_PER_FRAME);
    applyFilter(rows.all);
    position.restore();
  }

  function show() {
    applyAddress();
    // A link to a step highlights it. An address with a distance only records how far the reader had scrolled.
    if (address.get("y") === null) rows.stepNodes.get(address.step)?.focus({preventScroll: true});
  }

  function drawAgentButtons() {
    const options = [[null, "All"], ...run.team.map(name => [name, run.agentName(name)])];
    if (!agentButtons.firstChild || agentButtons.firstChild.children.length !== options.length) {
      fill(agentButtons, choice("Agent", options, name => changeFilter({agent: name})));
    }
    agentButtons.firstChild.press(agent);
  }

  function update(limit = run.isLive ? Infinity : ENTRIES_PER_FRAME) {
    const changedRows = rows.draw(limit);
    if (!rows.isComplete && !run.signal.aborted) requestAnimationFrame(() => setTimeout(() => update()));
    if (agent || pattern) applyFilter(changedRows);
    if (run.team.length > 1) drawAgentButtons();
    fill(lanes, run.steps.length && lanesView(run));
    fill(footer, timelineFooter(run));
    position.update();
  }

  const node = h("div", lanes, toolbar, rows.list, noMatch, footer, position.button);
  return {node, update, show, onMove: distance => position.onMove(distance)};
}
