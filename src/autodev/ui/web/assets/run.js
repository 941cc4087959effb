// One run: what is known of it so far, its heading, and its tabs.
// A tab is a function that takes the run and returns {node, update}, and perhaps select(step).

const TABS = {timeline: timelineTab, changes: changesTab, evidence: evidenceTab, attempts: attemptsTab, usage: usageTab};
const AGENT_COLOURS = 5;
const POLL_MILLISECONDS = 100;

// What the page knows of a run. `signal` aborts when the reader leaves it.
class Run {
  entries = [];
  steps = [];
  trees = []; // by step
  seen = 0; // how many events of the log have been read

  constructor(id, signal) {
    this.id = id;
    this.signal = signal;
  }

  read({seen, summary, entries}) {
    this.seen = seen;
    this.summary = summary;
    this.team = summary.agents.filter(agent => agent.model).map(agent => agent.name);
    for (const entry of entries) {
      this.entries.push(entry);
      if (entry.type === "replied") this.steps.push(entry);
      if (entry.failed) this.steps.at(-1).failed = true;
      if (entry.type === "snapshot") this.trees[entry.step] = entry.tree;
    }
  }

  get isLive() { return this.summary.stop_reason === "running"; }
  get lastSnapshot() { return Math.max(this.trees.length - 1, 0); }
  treeAt(step) { return this.trees[step] ?? (step > 0 ? this.treeAt(step - 1) : this.trees[0]); }
  changedAt(step) { return this.treeAt(step) !== this.treeAt(step - 1); }
  link(...parts) { return `#${[this.id, ...parts].join("/")}`; }
  colour(agent) { return `agent${Math.max(this.team.indexOf(agent), 0) % AGENT_COLOURS}`; }
  agentName(agent) { return h(`span.key.${this.colour(agent)}`, agent); }
}

function titleView(summary) {
  const title = firstLine(summary.objective);
  const sandbox = summary.sandbox;
  const details = [
    summary.repository + (summary.branch && ` on ${summary.branch}`), dateTime(summary.time), summary.models.join(", "),
    sandbox === "none" ? h("b.bad", "no sandbox") : `sandbox ${sandbox}`, summary.run_id,
  ];
  return [
    h("h1", {tabindex: -1}, title),
    h("ul.details", details.filter(Boolean).map(detail => h("li", detail))),
    (title !== summary.objective.trim() || title.length > 120) &&
      disclosure(".folded", "The whole objective", () => h("pre", {tabindex: 0}, summary.objective)),
  ];
}

function verdictView(summary) {
  const state = stateOf(summary);
  const reason = summary.stop_reason;
  const whileRunning = EMBEDDED ? "The run was still running when this page was made." : "New steps appear as they happen.";
  return h(`div.verdict.${TONES[state]}`, badge(state), h("div.prose",
    h("p", prose(state === "running" ? whileRunning : summary.summary)),
    !["finished", "running"].includes(reason) && h("p", h("b", `Stopped: ${withSpaces(reason)}. `), prose(summary.error ?? ""))));
}

function figuresView({steps, seconds, usage, cost, attempts}) {
  const cached = usage.cache_read_tokens && `${Math.round(100 * usage.cache_read_tokens / usage.input_tokens)}% cached`;
  return facts(".figures", [
    ["Steps", [number(steps), attempts && h("small", `in ${pluralize(attempts, "attempt")}`)]],
    ["Time", duration(seconds)],
    ["Tokens in", [compact(usage.input_tokens), cached && h("small", cached)]],
    ["Tokens out", compact(usage.output_tokens)],
    ["Cost", dollars(cost)],
  ]);
}

// Shows a run, and polls for updates until it is closed.
function runView(id) {
  const closing = new AbortController();
  const run = new Run(id, closing.signal);
  const tabs = {}; // those that have been opened, by name
  const title = h("div");
  const verdict = h("div", {role: "status"});
  const figures = h("div");
  const panel = h("div.panel");
  const errorBox = h("div", {role: "alert"});
  const links = Object.keys(TABS).map(name => h("a", {href: run.link(name), "data-tab": name}, name));
  const node = h("div.run", errorBox, empty("Loading\u2026"));
  let target = {}; // the tab and the step that the address names
  let shownVerdict;
  let shownError;

  function showTab() {
    const isOffered = name => Object.hasOwn(TABS, name) && (name !== "attempts" || run.summary.attempts > 0);
    const name = isOffered(target.tab) ? target.tab : "timeline";
    for (const link of links) {
      link.hidden = !isOffered(link.dataset.tab);
      link.setAttribute("aria-current", link.dataset.tab === name && "page");
    }
    tabs[name] ??= TABS[name](run);
    const tab = tabs[name];
    tab.update();
    if (panel.firstChild !== tab.node) {
      fill(panel, tab.node);
      scrollTo(0, Math.min(scrollY, figures.offsetTop + figures.offsetHeight));
    }
    if (target.step) tab.select?.(target.step);
    target.step = null;
  }

  function applyUpdate(update) {
    const isFirst = !run.summary;
    run.read(update);
    const {summary} = run;
    const verdictKey = JSON.stringify([summary.stop_reason, summary.summary, summary.error]);
    if (isFirst) {
      fill(title, titleView(summary));
      fill(node, errorBox, h("header", title, verdict, figures), h("nav.tabs", {"aria-label": "This run"}, links), panel);
    }
    // A screen reader announces it at each change.
    if (verdictKey !== shownVerdict) fill(verdict, verdictView(summary));
    shownVerdict = verdictKey;
    fill(figures, figuresView(summary));
    document.title = `${stateOf(summary)} \u00b7 ${firstLine(summary.objective).slice(0, 80)} \u00b7 AutoDev`;
    showTab();
  }

  poll(POLL_MILLISECONDS, run.signal, async () => {
    const update = await source.update(id, run.seen, run.summary?.stop_reason);
    if (update && !run.signal.aborted) applyUpdate(update);
  }, error => {
    if (error?.message !== shownError) fill(errorBox, error && h("p.trouble", prose(error.message)));
    if (error && !run.summary) fill(node, errorBox);
    shownError = error?.message;
  });

  return {id, node, close: () => closing.abort(), goTo(tab, step) {
    target = {tab, step};
    if (run.summary) showTab();
  }};
}
