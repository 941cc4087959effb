// The Timeline tab: each step with its commands, and what was said between steps. Rows are only ever added.

const ENTRIES_A_FRAME = 600;

// Who took each step, in one lane an agent. A click goes to that step.
function lanesView(run, reveal) {
  const count = run.steps.length, width = count > 120 ? 1 : 0.86;
  const marks = steps => steps.map(({step}) => `M${step - 1} 0h${width}v1h-${width}z`).join("");
  const onclick = event => {
    const box = event.currentTarget.getBoundingClientRect();
    reveal(Math.min(count, Math.floor((event.clientX - box.left) / box.width * count) + 1));
  };
  return run.team.map(name => {
    const own = run.steps.filter(step => step.agent === name), failed = own.filter(step => step.failed);
    const label = `${name}: ${counted(own.length, "step")}, ${number(failed.length)} with a failed command`;
    const shape = {viewBox: `0 0 ${count || 1} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label};
    return [run.agentName(name), h(`svg.${run.colour(name)}`, {...shape, onclick},
      h("path", {d: marks(own)}), h("path.bad", {d: marks(failed), transform: "translate(0 .72) scale(1 .28)"}))];
  });
}

function timelineTab(run) {
  const rows = [], steps = new Map(), list = h("ol.timeline"), lanes = h("div.lanes"), agents = h("div");
  const found = h("span.aside", {role: "status"}), pending = h("p.pending"), follow = follower(run, list);
  let agent = null, query = "", read = 0, step, command, team = 0;

  const matches = row =>
    (!agent || row.agent === agent) && (!query || row.texts.some(text => text.toLowerCase().includes(query)));
  function filter(changed = rows) {
    for (const row of changed) row.node.hidden = !matches(row);
    found.textContent = agent || query ? `${number(rows.filter(row => !row.node.hidden).length)} shown` : "";
  }
  function addRow(selector, entry, ...children) {
    const row = {node: h(`li${selector}`, children), agent: entry.agent, texts: [entry.text]};
    rows.push(row);
    list.append(row.node);
    return row;
  }
  function reveal(number) {
    follow.stop();
    update(Infinity);
    steps.get(number)?.node.focus({preventScroll: true});
    steps.get(number)?.node.scrollIntoView();
  }

  // Returns the row that it added or changed.
  function take(entry, next) {
    if (entry.type === "replied") {
      const {input_tokens, output_tokens} = entry.usage;
      const link = h("a.number", {href: run.link("timeline", entry.step), "aria-label": `Step ${entry.step}`});
      step = addRow(`.step.${run.colour(entry.agent)}`, entry, add(link, String(entry.step)),
        h("div.byline", h("b", entry.agent),
          h("span", `${compact(input_tokens)} in \u00b7 ${compact(output_tokens)} out`)),
        entry.text.trim() && h("p.prose", prose(entry.text)));
      step.node.tabIndex = -1;
      steps.set(entry.step, step);
    } else if (entry.type === "command_started") {
      const waits = next?.type !== "command_finished";
      command = {entry, node: waits ? commandView(entry, null, true) : h("div")};
      step.node.append(command.node);
      step.texts.push(entry.name, ...Object.values(entry.arguments));
    } else if (entry.type === "command_finished") {
      const wasOpen = command.node.open, view = commandView(command.entry, entry);
      command.node.replaceWith(view);
      if (wasOpen) view.open = true;
      command = null;
      step.texts.push(entry.text);
    } else if (entry.type === "snapshot") {
      const byline = steps.get(entry.step)?.node.children[1];
      if (byline && !byline.querySelector("a") && run.changedAt(entry.step)) {
        byline.append(h("a", {href: run.link("changes", entry.step)}, "Changed files"));
      }
    } else if (entry.type === "check_started") {
      return addRow(".check", entry, h("b", "Check "), h("code", entry.text), ` ${entry.copy}`);
    } else if (Object.hasOwn(REMARKS, entry.type)) {
      return addRow("", entry, remarkView(entry, run.team.length > 1 && entry.agent));
    }
    return step;
  }

  // A long run is drawn over several frames, so that its start can be read at once. A live one is read from its end.
  function update(most = run.isLive ? Infinity : ENTRIES_A_FRAME) {
    const changed = new Set(), end = Math.min(read + most, run.entries.length);
    for (; read < end; read++) changed.add(take(run.entries[read], run.entries[read + 1]));
    if (read < run.entries.length) requestAnimationFrame(() => setTimeout(() => run.signal.aborted || update()));
    if (agent || query) filter([...changed].filter(Boolean));
    if (command && !run.isLive && read === run.entries.length) {
      command.node.replaceWith(command.node = commandView(command.entry, null, false));
    }
    if (team !== run.team.length && (team = run.team.length) > 1) {
      const options = [[null, "All"], ...run.team.map(name => [name, run.agentName(name)])];
      fill(agents, choice("Agent", options, agent, name => { agent = name; filter(); }));
    }
    fill(lanes, run.steps.length && lanesView(run, reveal));
    fill(pending, run.isLive ? h("span.badge.live", "working") : [badge(stateOf(run.summary)), " ",
      h("a", {href: run.link("evidence")}, "See the evidence")]);
    follow.button.hidden = !run.isLive;
  }

  const search = h("input", {type: "search", placeholder: "Search steps and output", "aria-label": "Search", oninput() {
    query = search.value.toLowerCase();
    filter();
  }});
  const unfold = h("button", {type: "button", "aria-pressed": "false", onclick() {
    const open = unfold.getAttribute("aria-pressed") === "false";
    unfold.setAttribute("aria-pressed", open);
    for (const node of list.querySelectorAll("li:not([hidden]) .command")) node.open = open;
  }}, "Show all output");
  const node = h("div", lanes, h("div.toolbar", agents, search, found, unfold), list, pending, follow.button);
  return {node, update, select: reveal};
}
