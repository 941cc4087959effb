// The Evidence tab: what the checks showed. docs/verdicts.md explains each list.

const REWRITTEN_REMARKS = {
  accepted: "an expected change",
  acceptable: "its new form passes only with the change",
  unproven: "no new form of it passes only with the change",
};
const CHECK_RUNS = {
  before: "Before the patch",
  after: "With the patch",
  with_original_tests: "With the original tests",
  without_source_changes: "Without the source changes",
};
const MAX_NAMES_OPEN = 50;
const MAX_OLD_FAILURES_OPEN = 10;

const named = (name, remark) => [h("code", name), remark && h("span.aside", ` ${remark}`)];

// One check, with a folded row for each time that it ran.
function checkView(check, index) {
  const runs = Object.entries(CHECK_RUNS).filter(([key]) => check[key]).map(([key, label]) => {
    const {status, tests, seconds, output} = check[key];
    const counts = Object.entries(tests ?? {}).map(([outcome, amount]) => `${number(amount)} ${outcome}`).join(", ");
    const tone = {passed: "good", failed: "bad"}[status] ?? "warn";
    const heading = [h("span.label", label), h(`span.badge.${tone}`, withSpaces(status)), h("span.tally", counts),
      h("span.state", duration(seconds))];
    const body = () => textBlock(output.trimEnd() || "(no output)");
    const hasFailedWithPatch = key === "after" && !["passed", "not_run"].includes(status);
    return disclosure(".trial", `${index}.${key}`, heading, body, () => hasFailedWithPatch);
  });
  return card([h("code", check.command), h("span.tag", check.named ? "your check" : "detected")], runs);
}

// A card with a list whose end is folded away, or nothing if the list is empty. `view` draws one item.
function listCard(title, tone, items, view, maxOpen = MAX_NAMES_OPEN) {
  if (!items.length) return null;
  const list = some => h(`ul.names.${tone}`, some.map(item => h("li", view(item))));
  const rest = items.slice(maxOpen);
  return card([title, h("span.tag", number(items.length))], list(items.slice(0, maxOpen)),
    rest.length && disclosure(".trial", title, `${number(rest.length)} more`, () => list(rest)));
}

// Turns [1, 2, 3, 7] into "1-3, 7".
function lineRanges(lines) {
  const ranges = [];
  for (const line of lines) {
    if (ranges.at(-1)?.last === line - 1) ranges.at(-1).last = line;
    else ranges.push({first: line, last: line});
  }
  return ranges.map(({first, last}) => (first === last ? first : `${first}-${last}`)).join(", ");
}

function brokenTestView(run, name) {
  const {evidence, suspects} = run.summary;
  return [
    named(name),
    Object.hasOwn(evidence.messages, name) && evidence.messages[name] && textBlock(evidence.messages[name]),
    Object.hasOwn(suspects, name) && suspectsView(run, suspects[name]),
  ];
}

// Links to the steps that may have broken a test. The words claim no more than the log shows.
function suspectsView(run, {seen_failing: seenFailing, edits}) {
  const editLinks = edits.map(({step, paths}, index) => [
    index > 0 && ", ",
    h("a", {href: run.link("changes", step)}, `step ${step}`),
    ` (${paths[0]}${paths.length > 1 ? ` and ${number(paths.length - 1)} more` : ""})`,
  ]);
  if (seenFailing === null) {
    return h("p.suspects", "No step's output was found to show it failing. The last edits that may be the cause: ", editLinks, ".");
  }
  return h("p.suspects",
    "First seen failing in the output of ", h("a", {href: run.link("timeline", seenFailing)}, `step ${seenFailing}`),
    ". The last edits up to there that may be the cause: ", editLinks, ".");
}

// A test that failed before the patch too matters less, so its message is folded.
function failingTestView(name, messages) {
  if (!Object.hasOwn(messages, name) || !messages[name]) return named(name);
  return disclosure(".message", name, named(name), () => textBlock(messages[name]));
}

function rewrittenTestView(test) {
  const side = (selector, label, text) => h(`pre${selector}`, {tabindex: 0, "data-label": label}, text || "(nothing)");
  return [
    named(test.test, REWRITTEN_REMARKS[test.status]),
    (test.old || test.new) && h("div.sides", side(".removed", `Old, in ${test.file}`, test.old), side(".added", "New", test.new)),
  ];
}

function coverageView(target) {
  const percent = statementsRun => `${Math.round(100 * statementsRun / Math.max(target.statements, 1))}%`;
  const calls = target.called ? "a new test calls it" : "no new test calls it";
  return named(target.name, `${calls}; coverage ${percent(target.run_before)} before, ${percent(target.run_after)} after`);
}

// What the examiner's tests showed. A test that fails has its code, so that the reader can decide who is right.
function acceptanceCards(acceptance) {
  const block = text => text && textBlock(text);
  return [
    listCard("Acceptance tests that fail", "bad", acceptance.failed,
      name => [named(name), block(acceptance.messages[name]), block(acceptance.sources[name])]),
    listCard("Acceptance tests that pass", "good", acceptance.passed,
      name => named(name, acceptance.fixed.includes(name) && "fails without the patch")),
    listCard("Old tests that the examiner says the objective contradicts", "warn", Object.entries(acceptance.contradicted),
      ([name, reason]) => named(name, reason)),
    listCard("Discarded from the examiner's work", "plain", acceptance.discarded,
      name => named(name, acceptance.messages[name])),
    acceptance.run_id && h("p.examiner.aside", "A model wrote the acceptance tests from the objective, without seeing the change. ",
      !EMBEDDED && h("a", {href: `#${acceptance.run_id}`}, "See its work")),
  ];
}

// The cards are in the order of their weight in a decision.
function evidenceView(run) {
  const {evidence, report} = run.summary;
  const unbuilt = new Set(evidence.unbuilt_before);
  const shownAsRewritten = new Set(evidence.rewritten.map(test => test.test));
  const changedTests = evidence.changed_tests.filter(name => !shownAsRewritten.has(name));
  return [
    listCard("Broken", "bad", evidence.broken, name => brokenTestView(run, name)),
    listCard("Original tests that fail with the change", "warn", evidence.rewritten, rewrittenTestView),
    listCard("Changed tests, for a person to read", "warn", changedTests, named),
    evidence.acceptance && acceptanceCards(evidence.acceptance),
    listCard("Fixed", "good", evidence.fixed,
      name => named(name, unbuilt.has(name) && "merely did not build or import before")),
    listCard("Not run, and so left out of the verdict", "warn", evidence.not_run, entry => named(entry.name, entry.reason)),
    listCard("Failing, and not known to pass without the patch", "warn", evidence.still_failing,
      name => failingTestView(name, evidence.messages), MAX_OLD_FAILURES_OPEN),
    listCard("Flaky, and counted for neither side", "warn", evidence.flaky, named),
    listCard("New tests that pass on the old source too", "plain", evidence.passing_before, named),
    listCard("Files that look like scratch work", "warn", evidence.scratch_files, named),
    listCard("New lint findings", "warn", evidence.lint_findings, named),
    listCard("Changed lines that no test ran", "warn", Object.entries(evidence.lines_not_run),
      ([path, lines]) => named(path, lineRanges(lines))),
    listCard("Targets", "plain", evidence.targets, coverageView),
    listCard("Notes", "plain", evidence.notes, prose),
    evidence.checks.length ? evidence.checks.map(checkView) : empty("No check has given a result."),
    report && card(["The agent's own words", h("span.tag", "unchecked")], h("p.prose", prose(report))),
  ];
}

function evidenceTab(run) {
  const node = h("div");
  return {node, update() {
    const {evidence, suspects, report} = run.summary;
    fillIfChanged(node, [evidence, suspects, report], () => evidenceView(run));
  }};
}
