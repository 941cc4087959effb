// A command with its result, and what is said between steps.

const BULKY = {content: "", file_text: "", old_str: ".removed", old: ".removed", new_str: ".added", new: ".added"};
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
  briefed: ["Briefing", "plain", true],
  compacted: ["History compacted", "plain", true],
};

const pictures = (images = []) =>
  images.map(url => (url ? h("img", {src: url, alt: "An image from the run"}) : h("p.aside", "An image is left out.")));

function commandView(start, end, isLive) {
  const given = Object.entries(start.arguments), isBulky = ([name]) => Object.hasOwn(BULKY, name);
  if (start.verb && !end?.failed) {
    return h("blockquote.prose", h("b", start.verb), prose(given.map(([, text]) => text).join("\n")));
  }
  const headline = given.filter(pair => !isBulky(pair) && pair[0] !== "timeout").map(([, text]) => text).join(" ");
  const isWhole = firstLine(headline) === headline.trim(), seconds = end ? end.time - start.time : 0;
  const state = end ? end.failed && h("span.bad", "failed") : h("span.live", isLive ? "running" : "no result");
  // A program ends with its outcome, and AutoDev's own commands begin with theirs.
  const outcome = ["bash", "run"].includes(start.name) ? lastLine : firstLine;
  const heading = [
    h("span.tool", start.name),
    h("span.headline", firstLine(headline), !isWhole && " \u2026"),
    h("span.state", state, seconds >= 0.1 && ` ${clock(seconds)}`),
    end && h("span.preview", outcome(end.text).replace(/:$/, "")),
  ];
  return disclosure(end?.failed ? ".command.failed" : ".command", heading, () => [
    !isWhole && h("pre", headline),
    given.filter(isBulky).map(([name, text]) => h(`pre${BULKY[name]}`, {"data-label": name}, text)),
    end && h("pre.output", {tabindex: 0}, end.text.trimEnd() || "(no output)"),
    pictures(end?.images),
  ], end?.failed);
}

function remarkView(entry, who) {
  const [label, tone, folded] = REMARKS[entry.type];
  if (folded) return disclosure(".folded", [label, who && ` \u00b7 ${who}`], () => h("pre", {tabindex: 0}, entry.text));
  return h(`div.remark.prose.${tone}`, h("b", label), prose(entry.text), pictures(entry.images));
}
