// The Attempts tab: one column each, the best first.

function attemptView(attempt, place, run) {
  const isThis = attempt.run_id === run.id, title = `Attempt ${attempt.attempt}`;
  return h(`section.card.attempt${place ? "" : ".best"}`,
    h("h2", SHARED || isThis ? title : h("a", {href: `#${attempt.run_id}`}, title),
      isThis && h("span.tag", "this run"), badge(attempt.verdict)),
    h("p", h("b", `Ranked ${place + 1}`), `: ${attempt.reason}`, h("br"), h("span.aside", attempt.model)),
    facts(".figures", [
      ["Fixed", number(attempt.fixed)],
      ["Broken", number(attempt.broken)],
      ["New tests", number(attempt.new_tests)],
      ["Steps", number(attempt.steps)],
      attempt.tokens != null && ["Tokens", compact(attempt.tokens)],
      attempt.tokens != null && ["Cost", dollars(attempt.cost)],
    ]),
    h("div", diffView(attempt.diff, "The patch is empty.")));
}

function attemptsTab(run) {
  const node = h("div.attempts");
  source.attempts(run.id).then(
    attempts => fill(node, attempts.map((attempt, place) => attemptView(attempt, place, run))),
    error => fill(node, empty(error.message)));
  return {node, update() {}};
}
