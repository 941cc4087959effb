// The parts of the timeline: a command with its result, and the remarks between steps.

// The commands that only say something, each with its label. They are shown as quotations.
const MESSAGE_LABELS = {talk: "Tells the team", handoff: "Hands off", ask: "Asks you", stop: "Asks to stop"};
// The arguments that hold a file's text, each with the class that colours it.
const FILE_TEXT_ARGUMENTS = {content: "", file_text: "", old_str: ".removed", old: ".removed", new_str: ".added", new: ".added"};
// For each type of entry between steps: its label, its tone, and whether it starts folded.
const REMARKS = {
  user_said: ["You", "live"],
  answered: ["You answered", "live"],
  feedback: ["Sent back by the checks", "warn"],
  advice: ["AutoDev's advice", "warn"],
  call_failed: ["A call of the model failed", "bad"],
  notice: ["Note", "plain"],
  resumed: ["Resumed", "plain"],
  forked: ["Forked", "plain"],
  committed: ["Committed", "plain"],
  briefed: ["Prompt", "plain", true],
  compacted: ["History compacted", "plain", true],
};

const imageViews = (images = []) =>
  images.map(url => (url ? h("img", {src: url, alt: "An image from the run"}) : h("p.aside", "An image is left out.")));

// `start` and `end` are the command's two entries. `end` is null while there is no result.
function commandView(start, end, isLive) {
  const args = Object.entries(start.arguments);
  const isFileText = ([name]) => Object.hasOwn(FILE_TEXT_ARGUMENTS, name);
  if (Object.hasOwn(MESSAGE_LABELS, start.name) && !end?.failed) {
    return h("blockquote.prose", h("b", MESSAGE_LABELS[start.name]), prose(args.map(([, text]) => text).join("\n")));
  }
  const headline = args.filter(pair => !isFileText(pair) && pair[0] !== "timeout").map(([, text]) => text).join(" ");
  const isWhole = firstLine(headline) === headline.trim();
  const seconds = end ? end.time - start.time : 0;
  let state = null;
  if (!end) state = h("span.live", isLive ? "running" : "no result");
  else if (end.failed) state = h("span.bad", "failed");
  // A program ends with its outcome, and AutoDev's own commands begin with theirs.
  const outcome = ["bash", "run"].includes(start.name) ? lastLine : firstLine;
  const heading = [
    h("span.tool", start.name),
    h("span.headline", firstLine(headline), !isWhole && " \u2026"),
    h("span.state", state, seconds >= 0.1 && ` ${duration(seconds)}`),
    end && h("span.preview", outcome(end.text).replace(/:$/, "")),
  ];
  return disclosure(end?.failed ? ".command.failed" : ".command", heading, () => [
    !isWhole && h("pre", headline),
    args.filter(isFileText).map(([name, text]) => h(`pre${FILE_TEXT_ARGUMENTS[name]}`, {"data-label": name}, text)),
    end && h("pre.output", {tabindex: 0}, end.text.trimEnd() || "(no output)"),
    imageViews(end?.images),
  ], end?.failed);
}

function remarkView(entry, agent) {
  const [label, tone, folded] = REMARKS[entry.type];
  if (folded) return disclosure(".folded", [label, agent && ` \u00b7 ${agent}`], () => h("pre", {tabindex: 0}, entry.text));
  return h(`div.remark.prose.${tone}`, h("b", label), prose(entry.text), imageViews(entry.images));
}
