// The rows of the timeline: a step with its commands, a remark, or a check. Rows are only ever added.

// One row, with what its search needs.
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
