// The Attempts tab: one column each, the best first.

function attemptView(attempt, index, run) {
  const isThis = attempt.run_id === run.id;
  const title = `Attempt ${attempt.attempt}`;
  return h(`section.card.attempt${index === 0 ? ".best" : ""}`,
    h("h2", EMBEDDED || isThis ? title : h("a", {href: `#${attempt.run_id}`}, title),
      isThis && h("span.tag", "this run"), badge(attempt.verdict)),
    h("p", h("b", `Ranked ${index + 1}`), `: ${attempt.reason}`, h("br"), h("span.aside", attempt.model)),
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
    attempts => fill(node, attempts.map((attempt, index) => attemptView(attempt, index, run))),
    error => fill(node, empty(error.message)));
  return {node, update() {}};
}
