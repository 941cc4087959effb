// One run: what is known of it so far, its heading, and its tabs.

const TABS = {timeline: timelineTab, changes: changesTab, evidence: evidenceTab, attempts: attemptsTab, usage: usageTab};
const AGENT_COLOURS = 5;
const POLL_MILLISECONDS = 100;

class Run {
  entries = [];
  steps = [];
  trees = []; // by step
  seen = 0;

  constructor(id, signal) {
    Object.assign(this, {id, signal});
  }

  read({seen, summary, entries}) {
    Object.assign(this, {seen, summary, team: summary.agents.filter(agent => agent.model).map(agent => agent.name)});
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
  const title = firstLine(summary.objective), sandbox = summary.sandbox;
  const details = [
    summary.repository + (summary.branch && ` on ${summary.branch}`), moment(summary.time), summary.models.join(", "),
    sandbox === "none" ? h("b.bad", "no sandbox") : `sandbox ${sandbox}`, summary.run_id,
  ];
  return [
    h("h1", {tabindex: -1}, title),
    h("ul.details", details.map(detail => h("li", detail))),
    (title !== summary.objective.trim() || title.length > 120) &&
      disclosure(".folded", "The whole objective", () => h("pre", {tabindex: 0}, summary.objective)),
  ];
}

function verdictView(summary) {
  const state = stateOf(summary), reason = summary.stop_reason;
  const going = SHARED ? "The run was still going when this page was made." : "New steps appear as they happen.";
  return h(`div.verdict.${TONES[state]}`, badge(state), h("div.prose",
    h("p", prose(state === "running" ? going : summary.summary)),
    !["finished", "running"].includes(reason) && h("p", h("b", `Stopped: ${spaced(reason)}. `), prose(summary.error ?? ""))));
}

function figuresView({steps, seconds, usage, cost, attempts}) {
  const cached = usage.cache_read_tokens && `${Math.round(100 * usage.cache_read_tokens / usage.input_tokens)}% cached`;
  return facts(".figures", [
    ["Steps", [number(steps), attempts && h("small", `in ${counted(attempts, "attempt")}`)]],
    ["Time", clock(seconds)],
    ["Tokens in", [compact(usage.input_tokens), cached && h("small", cached)]],
    ["Tokens out", compact(usage.output_tokens)],
    ["Cost", dollars(cost)],
  ]);
}

function runView(id) {
  const closing = new AbortController(), run = new Run(id, closing.signal), tabs = {};
  const title = h("div"), verdict = h("div", {role: "status"}), figures = h("div"), panel = h("div.panel");
  const trouble = h("div", {role: "alert"});
  const links = Object.keys(TABS).map(name => h("a", {href: run.link(name), "data-tab": name}, name));
  const node = h("div.run", trouble, empty("Loading\u2026"));
  let place = {}, tab, shownVerdict, shownError;

  function show() {
    const isOffered = name => Object.hasOwn(TABS, name) && (name !== "attempts" || run.summary.attempts > 0);
    const name = isOffered(place.tab) ? place.tab : "timeline";
    for (const link of links) {
      link.hidden = !isOffered(link.dataset.tab);
      link.setAttribute("aria-current", link.dataset.tab === name && "page");
    }
    tab = tabs[name] ??= TABS[name](run);
    tab.update();
    if (panel.firstChild !== tab.node) {
      fill(panel, tab.node);
      scrollTo(0, Math.min(scrollY, figures.offsetTop + figures.offsetHeight));
    }
    if (place.step) tab.select?.(place.step);
    place.step = null;
  }

  function take(news) {
    const isFirst = !run.summary;
    run.read(news);
    const {summary} = run, wanted = JSON.stringify([summary.stop_reason, summary.summary, summary.error]);
    if (isFirst) {
      fill(title, titleView(summary));
      fill(node, trouble, h("header", title, verdict, figures), h("nav.tabs", {"aria-label": "This run"}, links), panel);
    }
    // A screen reader announces it at each change.
    if (wanted !== shownVerdict) fill(verdict, verdictView(summary));
    shownVerdict = wanted;
    fill(figures, figuresView(summary));
    document.title = `${stateOf(summary)} \u00b7 ${firstLine(summary.objective).slice(0, 80)} \u00b7 AutoDev`;
    show();
  }

  poll(POLL_MILLISECONDS, run.signal, async () => {
    const news = await source.news(id, run.seen, run.summary?.stop_reason);
    if (news && !run.signal.aborted) take(news);
  }, error => {
    if (error?.message !== shownError) fill(trouble, error && h("p.trouble", prose(error.message)));
    if (error && !run.summary) fill(node, trouble);
    shownError = error?.message;
  });

  return {id, node, close: () => closing.abort(), go(tab, step) {
    place = {tab, step};
    if (run.summary) show();
  }};
}
