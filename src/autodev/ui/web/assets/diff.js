// Showing a diff, file by file. Files start unfolded for as long as their lines fit in a budget.

const DIFF_LINES_OPEN = 1500;

const lineCounts = (added, removed) =>
  h("span.counts", h("span.good", `+${number(added)}`), " ", h("span.bad", `\u2212${number(removed)}`));

// `keyPrefix` tells the files of this diff from those of another in the same tab.
function diffView(diff, ifEmpty, keyPrefix = "") {
  if (diff.error || !diff.files.length) return empty(diff.error ?? ifEmpty);
  const total = side => diff.files.reduce((sum, file) => sum + file[side], 0);
  let budget = DIFF_LINES_OPEN;
  const files = diff.files.map(file => {
    const lines = file.text ? file.text.split("\n") : [];
    const fits = lines.length < budget;
    if (fits) budget -= lines.length + 10;
    const kind = file.kind !== "modified" && h("span.tag", file.kind);
    const heading = [h("span.path", file.path), kind, lineCounts(file.added, file.removed)];
    return disclosure(".file", keyPrefix + file.path, heading, () => [
      file.note && h("p.aside", file.note),
      h("div.lines", diffLines(lines)),
      file.lines_left_out && h("p.aside", `${pluralize(file.lines_left_out, "more line")} left out for size.`),
    ], () => fits);
  });
  return [
    h("p.totals", pluralize(diff.files.length, "file"), " ", lineCounts(total("added"), total("removed"))),
    files,
    diff.more && empty(`And ${pluralize(diff.more, "more file")}.`),
  ];
}

// Makes an element for each line of some hunks, with its old and its new line number.
function diffLines(lines) {
  let oldNumber;
  let newNumber;
  return lines.map(line => {
    const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
    const sign = line[0];
    if (hunk) [oldNumber, newNumber] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || sign === "\\") return h("div.hunk", line);
    // As attributes, so that copying the code leaves the numbers behind.
    const numbers = {"data-old": sign === "+" ? "" : oldNumber++, "data-new": sign === "-" ? "" : newNumber++};
    return h(`div.line${{"+": ".added", "-": ".removed"}[sign] ?? ""}`, numbers, h("span", line));
  });
}
