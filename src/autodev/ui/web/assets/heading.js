// The parts of a run's heading: what was asked, the verdict, and what the run used.

const KIND_NAMES = {review: "review", verify: "verification", hook: "verification", examiner: "examiner"};
const MAX_TITLE_LENGTH_SHOWN = 120;
const KILLED = "Its process ended before the run did. The work up to its last step is kept.";

function titleView(run) {
  const {summary} = run;
  const rank = summary.ranking.findIndex(attempt => attempt.run_id === run.id);
  const tags = [
    KIND_NAMES[summary.kind],
    rank >= 0 && `attempt ${summary.ranking[rank].attempt}, ranked ${rank + 1} of ${summary.ranking.length}`,
    summary.applied && "applied",
  ].filter(Boolean);
  const details = [
    h("code.id", summary.run_id),
    summary.branch ? `${summary.repository} on ${summary.branch}` : summary.repository,
    dateTime(summary.time),
    summary.resumed_at && `resumed ${dateTime(summary.resumed_at)}`,
    !run.isVerification && summary.models.join(", "),
    summary.sandbox === "none" ? h("b.bad", "no sandbox") : `sandbox ${summary.sandbox}`,
    EMBEDDED && `page made ${fullDateTime(summary.now)}`,
  ].filter(Boolean);
  return [
    h("h1", {tabindex: -1}, summary.title),
    h("div.details", tags.map(tag => h("span.tag", tag)), h("ul", details.map(detail => h("li", detail)))),
    wholeText("objective", "The whole objective", summary.objective, summary.title),
    summary.latest_request && latestRequestView(summary.latest_request),
  ];
}

function latestRequestView(request) {
  return [
    h("p.request", h("b", "Latest request "), firstLine(request)),
    wholeText("request", "The whole request", request, firstLine(request)),
  ];
}

// A folded section with all of a text, or nothing if `shown` is all of it already.
function wholeText(key, label, text, shown) {
  if (shown === text.trim() && shown.length <= MAX_TITLE_LENGTH_SHOWN) return null;
  return disclosure(".folded", key, label, () => textBlock(text));
}

function verdictView(run) {
  const {summary} = run;
  const state = stateOf(summary);
  if (state === "running") return h("div.verdict.live", badge(state), h("p", whileRunning(summary)));
  const cause = summary.stop_reason === "killed" ? KILLED : summary.error;
  return h(`div.verdict.${TONES[state]}`, badge(state), h("div",
    h("p.prose", prose(summary.summary)),
    summary.leading_note && h("p.prose", prose(summary.leading_note)),
    summary.stop_reason !== "finished" &&
      h("p.prose", h("b", `Stopped: ${withSpaces(summary.stop_reason)}. `), prose(cause ?? "")),
    highlightsView(run)));
}

function whileRunning(summary) {
  if (EMBEDDED) return `This page was made on ${fullDateTime(summary.now)}, while the run was still going. It does not update.`;
  if (summary.resumed_at) return "The run was resumed, so it has no verdict yet. New steps appear as they happen.";
  return "New steps appear as they happen.";
}

// Counts what a person should read before taking the patch. Each count is a link to the evidence.
function highlightsView(run) {
  const {broken, fixed, rewritten, not_run: notRun, acceptance} = run.summary.evidence;
  const counts = [
    [broken.length, `${number(broken.length)} broken`],
    [fixed.length, `${number(fixed.length)} fixed`],
    [rewritten.length, pluralize(rewritten.length, "changed test")],
    [notRun.length, `${number(notRun.length)} not run`],
  ];
  if (acceptance) {
    const total = acceptance.passed.length + acceptance.failed.length;
    counts.push([total, `${number(acceptance.passed.length)} of ${pluralize(total, "acceptance test")} passed`]);
  }
  const links = counts.filter(([count]) => count > 0).map(([, text]) => h("a", {href: run.link("evidence")}, text));
  return links.length > 0 && h("p.highlights", links);
}

// For an attempt, these are its figures alone. The Attempts tab has the total.
function figuresView(run) {
  const {steps, seconds, usage, cost, last_event_at: lastEventAt} = run.summary;
  const time = ["Time", run.isLive ? run.clock(lastEventAt - seconds) : duration(seconds)];
  if (run.isVerification && !usage.input_tokens) return facts(".figures", [time]);
  const cached = usage.cache_read_tokens && `${Math.round(100 * usage.cache_read_tokens / usage.input_tokens)}% cached`;
  return facts(".figures", [
    ["Steps", number(steps)],
    time,
    ["Tokens in", [compact(usage.input_tokens), cached && h("small", cached)]],
    ["Tokens out", compact(usage.output_tokens)],
    ["Cost", dollars(cost)],
  ]);
}
