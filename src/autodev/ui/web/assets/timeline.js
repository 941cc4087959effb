// The Timeline tab: each step with its commands, and the messages between steps. Rows are only ever added.

const ENTRIES_PER_FRAME = 600;

// A strip for each agent, with a mark for each step that it took. A click goes to that step.
function lanesView(run, scrollToStep) {
  const count = run.steps.length;
  const width = count > 120 ? 1 : 0.86;
  const marks = steps => steps.map(({step}) => `M${step - 1} 0h${width}v1h-${width}z`).join("");
  const onclick = event => {
    const box = event.currentTarget.getBoundingClientRect();
    scrollToStep(Math.min(count, Math.floor((event.clientX - box.left) / box.width * count) + 1));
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

function timelineTab(run) {
  const list = h("ol.timeline");
  const lanes = h("div.lanes");
  const agentButtons = h("div");
  const matchCount = h("span.aside", {role: "status"});
  const footer = h("p.pending");
  const follow = follower(run, list);
  const rows = []; // each has its element, its agent, and the texts that the search reads
  const rowsByStep = new Map();
  let chosenAgent = null;
  let query = "";
  let entriesDrawn = 0;
  let agentsDrawn = 0;
  let stepRow; // the row of the latest step
  let runningCommand;

  function matches(row) {
    if (chosenAgent && row.agent !== chosenAgent) return false;
    return !query || row.texts.some(text => text.toLowerCase().includes(query));
  }

  function applyFilter(changedRows = rows) {
    for (const row of changedRows) row.node.hidden = !matches(row);
    matchCount.textContent = chosenAgent || query ? `${number(rows.filter(row => !row.node.hidden).length)} shown` : "";
  }

  function addRow(selector, entry, ...children) {
    const row = {node: h(`li${selector}`, children), agent: entry.agent, texts: [entry.text]};
    rows.push(row);
    list.append(row.node);
    return row;
  }

  function scrollToStep(step) {
    follow.stop();
    update(Infinity);
    rowsByStep.get(step)?.node.focus({preventScroll: true});
    rowsByStep.get(step)?.node.scrollIntoView();
  }

  function drawReply(entry) {
    const link = h("a.number", {href: run.link("timeline", entry.step), "aria-label": `Step ${entry.step}`},
      String(entry.step));
    const tokens = `${compact(entry.usage.input_tokens)} in \u00b7 ${compact(entry.usage.output_tokens)} out`;
    stepRow = addRow(`.step.${run.colour(entry.agent)}`, entry, link,
      h("div.byline", h("b", entry.agent), h("span", tokens)),
      entry.text.trim() && h("p.prose", prose(entry.text)));
    stepRow.node.tabIndex = -1;
    rowsByStep.set(entry.step, stepRow);
  }

  function drawCommandStart(entry, nextEntry) {
    // If the result is already here, an empty element will do until the next entry replaces it.
    const hasResult = nextEntry?.type === "command_finished";
    runningCommand = {entry, node: hasResult ? h("div") : commandView(entry, null, true)};
    stepRow.node.append(runningCommand.node);
    stepRow.texts.push(entry.name, ...Object.values(entry.arguments));
  }

  function drawCommandResult(entry) {
    const view = commandView(runningCommand.entry, entry);
    if (runningCommand.node.open) view.open = true;
    runningCommand.node.replaceWith(view);
    runningCommand = null;
    stepRow.texts.push(entry.text);
  }

  function drawLinkToChanges(step) {
    const byline = rowsByStep.get(step)?.node.children[1];
    if (byline && !byline.querySelector("a") && run.changedAt(step)) {
      byline.append(h("a", {href: run.link("changes", step)}, "Changed files"));
    }
  }

  // Draws one entry, and returns the row that it added or changed.
  function drawEntry(entry, nextEntry) {
    if (entry.type === "check_started") {
      return addRow(".check", entry, h("b", "Check "), h("code", entry.text), ` ${entry.copy}`);
    }
    if (Object.hasOwn(REMARKS, entry.type)) {
      return addRow("", entry, remarkView(entry, run.team.length > 1 && entry.agent));
    }
    if (entry.type === "replied") drawReply(entry);
    else if (entry.type === "command_started") drawCommandStart(entry, nextEntry);
    else if (entry.type === "command_finished") drawCommandResult(entry);
    else if (entry.type === "snapshot") drawLinkToChanges(entry.step);
    return stepRow;
  }

  function drawAgentButtons() {
    const options = [[null, "All"], ...run.team.map(name => [name, run.agentName(name)])];
    fill(agentButtons, choice("Agent", options, chosenAgent, name => {
      chosenAgent = name;
      applyFilter();
    }));
  }

  // A long run is drawn over several frames, so that its start can be read at once. A live one is read from its end.
  function update(maxEntries = run.isLive ? Infinity : ENTRIES_PER_FRAME) {
    const changedRows = new Set();
    const end = Math.min(entriesDrawn + maxEntries, run.entries.length);
    for (; entriesDrawn < end; entriesDrawn++) {
      const row = drawEntry(run.entries[entriesDrawn], run.entries[entriesDrawn + 1]);
      if (row) changedRows.add(row);
    }
    if (entriesDrawn < run.entries.length) {
      requestAnimationFrame(() => setTimeout(() => {
        if (!run.signal.aborted) update();
      }));
    } else if (runningCommand && !run.isLive) {
      const withoutResult = commandView(runningCommand.entry, null, false);
      runningCommand.node.replaceWith(withoutResult);
      runningCommand.node = withoutResult;
    }
    if (chosenAgent || query) applyFilter(changedRows);
    if (run.team.length > 1 && run.team.length !== agentsDrawn) drawAgentButtons();
    agentsDrawn = run.team.length;
    fill(lanes, run.steps.length && lanesView(run, scrollToStep));
    if (run.isLive) fill(footer, h("span.badge.live", "working"));
    else fill(footer, badge(stateOf(run.summary)), " ", h("a", {href: run.link("evidence")}, "See the evidence"));
    follow.button.hidden = !run.isLive;
  }

  function onSearch() {
    query = search.value.toLowerCase();
    applyFilter();
  }

  function toggleAllOutput() {
    const open = showAll.getAttribute("aria-pressed") === "false";
    showAll.setAttribute("aria-pressed", open);
    for (const node of list.querySelectorAll("li:not([hidden]) .command")) node.open = open;
  }

  const search = h("input",
    {type: "search", placeholder: "Search steps and output", "aria-label": "Search", oninput: onSearch});
  const showAll = h("button", {type: "button", "aria-pressed": "false", onclick: toggleAllOutput}, "Show all output");
  const toolbar = h("div.toolbar", agentButtons, search, matchCount, showAll);
  return {node: h("div", lanes, toolbar, list, footer, follow.button), update, select: scrollToStep};
}
