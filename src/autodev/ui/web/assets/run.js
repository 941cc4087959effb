// One run: what is known of it so far, and the view that holds its heading and its tabs.
// A tab is a function that takes the run and returns an object with:
//   node     its element
//   update   draws what the run has added, and may return a promise
//   show     (optional) applies the address, in place of `update`, when the reader navigates
//   onMove   (optional) writes the position to the address, after the reader has scrolled

const TABS = {timeline: timelineTab, changes: changesTab, evidence: evidenceTab, attempts: attemptsTab, usage: usageTab};
const AGENT_COLOURS = 5;
const POLL_MILLISECONDS = 100;
const CLOCK_MILLISECONDS = 500;

// What the page knows of a run. `signal` aborts when the reader leaves it.
class Run {
  entries = [];
  steps = [];
  trees = []; // by step: the base of the patch at that time, and the files before and after the step
  seen = 0; // how many events of the log have been read

  constructor(id, signal) {
    this.id = id;
    this.signal = signal;
  }

  read({seen, state, summary, entries}) {
    this.seen = seen;
    this.state = state;
    this.summary = summary;
    this.clockDifference = summary.now - Date.now() / 1000;
    this.team = summary.agents.filter(agent => agent.model).map(agent => agent.name);
    for (const entry of entries) {
      this.entries.push(entry);
      if (entry.type === "replied") this.steps.push(entry);
      if (entry.failed) this.steps.at(-1).failed = true;
      if (entry.type === "snapshot") this.trees[entry.step] = entry.trees;
    }
  }

  // Whether more may come. A page that was made to be shared never changes.
  get isLive() { return !EMBEDDED && this.summary.stop_reason === "running"; }
  get isVerification() { return ["verify", "hook"].includes(this.summary.kind); }
  get lastSnapshot() { return Math.max(this.trees.length - 1, 0); }
  changedAt(step) { return this.trees[step]?.before !== this.trees[step]?.after; }
  link(...parts) { return `#${[this.id, ...parts].join("/")}`; }
  colour(agent) { return `agent${Math.max(this.team.indexOf(agent), 0) % AGENT_COLOURS}`; }
  agentName(agent) { return h(`span.key.${this.colour(agent)}`, agent); }

  // A step with no snapshot has the files of the one before it.
  treesAt(step) {
    if (this.trees[step]) return this.trees[step];
    const {base, after} = this.trees.slice(0, step).findLast(Boolean) ?? {};
    return {base, before: after, after};
  }

  // Returns an element with the time that has passed since `start`. The run's view keeps it up to date.
  clock(start) {
    const node = h("span.clock");
    node.tick = () => fill(node, duration(Math.max(Date.now() / 1000 + this.clockDifference - start, 0)));
    node.tick();
    return node;
  }
}

// Shows a run, and polls for updates until it is closed.
function runView(id) {
  const closing = new AbortController();
  const run = new Run(id, closing.signal);
  const tabs = {}; // those that have been opened, by name
  const title = h("div");
  const verdict = h("div", {role: "status"});
  const commands = h("div");
  const figures = h("div");
  const header = h("header", title, verdict, commands, figures);
  const panel = h("div.panel");
  const errorBox = h("div", {role: "alert"});
  const links = Object.fromEntries(Object.keys(TABS).map(name => [name, h("a", {href: run.link(name)}, name)]));
  const node = h("div.run", errorBox, empty("Loading\u2026"));
  let currentTab;
  let hasError = false;

  function isOffered(name) {
    return Object.hasOwn(TABS, name) && (name !== "attempts" || run.summary.ranking.length > 0);
  }

  // Shows the tab and the position that the address names.
  async function show() {
    if (!run.summary) return;
    if (!isOffered(address.tab)) address.tab = run.isVerification ? "evidence" : "timeline";
    const shown = address;
    for (const [name, link] of Object.entries(links)) link.setAttribute("aria-current", name === address.tab && "page");
    if (address.tab === "timeline") links.timeline.href = run.link("timeline");
    tabs[address.tab] ??= TABS[address.tab](run);
    const tab = tabs[address.tab];
    currentTab = tab;
    if (panel.firstChild !== tab.node) fill(panel, tab.node);
    scrolling.onMove = tab.onMove ?? (() => saveAddress({y: Math.round(scrollY)}));
    refreshDisclosures(node);
    scrolling.moveTo(Math.min(scrollY, header.offsetTop + header.offsetHeight));
    await (tab.show ?? tab.update)();
    const isRelativeToStep = address.tab === "timeline" && address.step !== null;
    if (address === shown && address.get("y") !== null && !isRelativeToStep) scrolling.moveTo(Number(address.get("y")));
  }

  // Called before the address changes. The link to the timeline then leads back to where the reader was.
  function leave() {
    if (address.tab === "timeline") links.timeline.href = address.hash;
  }

  function drawHeading() {
    const {summary} = run;
    const {stop_reason: stopReason, resumed_at: resumedAt} = summary;
    fillIfChanged(title, [summary.latest_request, resumedAt, summary.applied, summary.ranking], () => titleView(run));
    // A screen reader announces the verdict each time that it is drawn.
    fillIfChanged(verdict, [stopReason, resumedAt, summary.summary, summary.error], () => verdictView(run));
    fillIfChanged(commands, summary.next_steps, () => nextStepsView(summary.next_steps));
    fill(figures, figuresView(run));
    for (const [name, link] of Object.entries(links)) link.hidden = !isOffered(name);
    document.title = `${stateOf(summary)} \u00b7 ${summary.title.slice(0, 80)} \u00b7 AutoDev`;
  }

  async function fetchUpdate() {
    const update = await source.update(id, run.seen, run.state);
    if (!update || run.signal.aborted) return;
    run.read(update);
    drawHeading();
    if (currentTab) {
      currentTab.update();
    } else {
      fill(node, errorBox, header, h("nav.tabs", {"aria-label": "This run"}, Object.values(links)), panel);
      show();
    }
  }

  // What the page shows may be out of date after an error, so it offers no command, and its clocks stop.
  function showError(error) {
    hasError = Boolean(error);
    commands.hidden = hasError;
    fillIfChanged(errorBox, [error?.message], () => error && h("p.trouble.prose", prose(error.message)));
    if (error && !run.summary) fill(node, errorBox);
  }

  function tickClocks() {
    if (hasError || !run.summary || !run.isLive) return;
    for (const clock of node.querySelectorAll(".clock")) clock.tick();
  }

  function close() {
    closing.abort();
    clearInterval(clockTimer);
    scrolling.onMove = () => {};
  }

  const clockTimer = setInterval(tickClocks, CLOCK_MILLISECONDS);
  poll(POLL_MILLISECONDS, run.signal, fetchUpdate, showError);
  return {id, node, show, leave, close};
}
