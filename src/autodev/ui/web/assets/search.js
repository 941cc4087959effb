// Marking what a search has found.

const MAX_MARKS_IN_TEXT = 100;

// Returns a pattern that finds `query` in any case, or null for an empty query.
function searchPattern(query) {
  return query ? new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i") : null;
}

function removeMarks(root) {
  for (const mark of root.querySelectorAll("mark")) mark.replaceWith(mark.textContent);
  root.normalize();
}

// Marks the matches within `root`, and scrolls each long output to its first.
function markMatches(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    if (!text.parentElement.closest(".byline, .number")) markText(text, pattern);
  }
  for (const box of root.querySelectorAll("pre:has(mark)")) {
    const mark = box.querySelector("mark").getBoundingClientRect();
    const frame = box.getBoundingClientRect();
    box.scrollBy(mark.left - frame.left - frame.width / 2, mark.top - frame.top - frame.height / 4);
  }
}

function markText(text, pattern) {
  let rest = text;
  for (let count = 0; count < MAX_MARKS_IN_TEXT; count++) {
    const match = pattern.exec(rest.data);
    if (!match) return;
    const found = rest.splitText(match.index);
    rest = found.splitText(match[0].length);
    found.replaceWith(h("mark", found.data));
  }
}
