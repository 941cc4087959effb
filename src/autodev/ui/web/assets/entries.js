// The parts of the timeline: a command with its result, and the remarks between steps.

// The commands that only say something, each with its label. They are shown as quotations.
const MESSAGE_LABELS = {talk: "Tells the team", handoff: "Hands off", ask: "Asks you", stop: "Asks to stop"};
// The arguments that hold a file's text, each with the class that colours it.
const FILE_TEXT_ARGUMENTS = {content: "", file_text: "", old_str: ".removed", old: ".removed", new_str: ".added", new: ".added"};
// How each type of entry between steps is shown.
const REMARKS = {
  user_said: {label: "You", tone: "live"},
  answered: {label: "You answered", tone: "live"},
  feedback: {label: "Sent back by the checks", tone: "warn"},
  advice: {label: "AutoDev's advice", tone: "warn"},
  call_failed: {label: "A call of the model failed", tone: "bad"},
  notice: {label: "Note", tone: "plain"},
  resumed: {label: "Resumed", tone: "plain"},
  forked: {label: "Forked", tone: "plain"},
  rebased: {label: "Rebased", tone: "plain"},
  committed: {label: "Committed", tone: "plain"},
  briefed: {label: "Prompt", isFolded: true},
  compacted: {label: "History compacted", isFolded: true},
};
const FAILED_LABEL = "failed";

const imageViews = (images = []) =>
  images.map(url => (url ? h("img", {src: url, alt: "An image from the run"}) : h("p.aside", "An image is left out.")));

// Says whether a command is running or has failed, and how long it has taken.
function commandState(run, start, end) {
  if (!end && run.isLive) return [h("span.live", "running"), " ", run.clock(start.time)];
  if (!end) return h("span.live", run.summary.stop_reason === "running" ? "no result yet" : "no result");
  const seconds = end.time - start.time;
  return [end.failed && h("span.bad", FAILED_LABEL), seconds >= 0.1 && ` ${duration(seconds)}`];
}

// `start` and `end` are the command's two entries. `end` is null while there is no result.
function commandView(run, start, end, key, isOpenByDefault) {
  const args = Object.entries(start.arguments);
  const isFileText = ([name]) => Object.hasOwn(FILE_TEXT_ARGUMENTS, name);
  if (Object.hasOwn(MESSAGE_LABELS, start.name) && !end?.failed) {
    return h("blockquote.prose", h("b", MESSAGE_LABELS[start.name]), prose(args.map(([, text]) => text).join("\n")));
  }
  const headline = args.filter(pair => !isFileText(pair) && pair[0] !== "timeout").map(([, text]) => text).join(" ");
  const isWhole = firstLine(headline) === headline.trim();
  // A program ends with its outcome, and AutoDev's own commands begin with theirs.
  const outcome = ["bash", "run"].includes(start.name) ? lastLine : firstLine;
  const heading = [
    h("span.tool", start.name),
    h("span.headline", firstLine(headline), !isWhole && " \u2026"),
    h("span.state", commandState(run, start, end)),
    end && h("span.preview", outcome(end.text).replace(/:$/, "")),
  ];
  return disclosure(end?.failed ? ".command.failed" : ".command", key, heading, () => [
    !isWhole && h("pre", headline),
    args.filter(isFileText).map(([name, text]) => h(`pre${FILE_TEXT_ARGUMENTS[name]}`, {"data-label": name}, text)),
    end && h("pre.output", {tabindex: 0}, end.text.trimEnd() || "(no output)"),
    imageViews(end?.images),
  ], isOpenByDefault);
}

function remarkView(entry, agent, key, isOpenByDefault) {
  const {label, tone, isFolded} = REMARKS[entry.type];
  if (isFolded) {
    return disclosure(".folded", key, [label, agent && ` \u00b7 ${agent}`], () => textBlock(entry.text), isOpenByDefault);
  }
  return h(`div.remark.prose.${tone}`, h("b", label), prose(entry.text), imageViews(entry.images));
}
