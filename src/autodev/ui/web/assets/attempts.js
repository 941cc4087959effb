// The Attempts tab: a card for each attempt as it is now, in the order of their ranking.

const ATTEMPTS_MILLISECONDS = 1000;

function attemptView(attempt, index, run) {
  const {ranked} = attempt;
  const isThis = ranked.run_id === run.id;
  const title = `Attempt ${ranked.attempt}`;
  const heading = h("h2", EMBEDDED || isThis ? title : h("a", {href: `#${ranked.run_id}`}, title),
    isThis && h("span.tag", "this run"), attempt.applied && h("span.tag", "applied"),
    badge(attempt.error ? ranked.verdict : stateOf(attempt)));
  const reason = attempt.is_resumed ? ", before it was resumed. This card shows its latest work." : `: ${ranked.reason}`;
  const rank = h("p", h("b", `Ranked ${index + 1}`), reason,
    h("span.aside", h("code.id", ranked.run_id), ` \u00b7 ${ranked.model}`));
  return h(`section.card.attempt${index === 0 ? ".best" : ""}`, heading, rank,
    attempt.error ? empty(attempt.error) : attemptResultView(attempt));
}

function attemptResultView(attempt) {
  return [
    facts(".figures", [
      ["Fixed", number(attempt.fixed)],
      ["Broken", number(attempt.broken)],
      ["New tests", number(attempt.new_tests)],
      ["Steps", number(attempt.steps)],
      ["Tokens", compact(attempt.tokens)],
      ["Cost", dollars(attempt.cost)],
    ]),
    nextStepsView(attempt.next_steps),
    h("div", diffView(attempt.diff, "The patch is empty.", `${attempt.ranked.attempt}/`)),
  ];
}

function attemptsTotal(attempts) {
  const readable = attempts.filter(attempt => !attempt.error);
  const total = name => readable.reduce((sum, attempt) => sum + attempt[name], 0);
  const parts = [pluralize(total("steps"), "step"), `${compact(total("tokens"))} tokens`];
  if (readable.every(attempt => attempt.cost !== null)) parts.push(dollars(total("cost")));
  return h("p.totals", `${pluralize(readable.length, "attempt")} in all: ${parts.join(", ")}`);
}

// Another attempt may be resumed or applied while this run is open, so the tab polls for itself.
function attemptsTab(run) {
  const node = h("div");
  let version;

  async function load() {
    // The run's view reports a deleted run or a stopped server.
    const latest = await source.attempts(run.id, version).catch(() => null);
    if (!latest || latest.version === version) return;
    version = latest.version;
    fill(node, attemptsTotal(latest.attempts),
      h("div.attempts", latest.attempts.map((attempt, index) => attemptView(attempt, index, run))));
  }

  async function loadIfShown() {
    if (node.isConnected) await load();
  }

  // Loading reads every attempt's log, which is too much work for each event of a live run.
  function update() {
    if (!run.isLive) load();
  }

  poll(ATTEMPTS_MILLISECONDS, run.signal, loadIfShown);
  return {node, update, show: load};
}
