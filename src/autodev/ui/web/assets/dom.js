// Building elements. A string always becomes a text node, so nothing from a run can be markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "line", "text"]);

// Makes an element, as in h("a.link.small", {href, onclick}, ...children).
// The attributes are optional. Children may be nested in arrays, and those that are false, 0 or empty are skipped.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return add(node, children);
}

function add(node, ...children) {
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

// Replaces all of a node's children.
function fill(node, ...children) {
  node.replaceChildren();
  return add(node, children);
}

// Replaces a node's children with what `draw` returns, unless `data` is as it was the last time.
// What is not drawn again keeps its focus, its selection and its scrolling.
function fillIfChanged(node, data, draw) {
  const key = JSON.stringify(data);
  if (key !== node.drawnFrom) fill(node, draw());
  node.drawnFrom = key;
}

// Buttons of which one is pressed. Each option is a value and its label. The element's `press` takes a value.
function choice(label, options, choose) {
  const buttons = options.map(([value, text]) => h("button", {type: "button", onclick: () => choose(value)}, text));
  const node = h("div.choice", {role: "group", "aria-label": label}, buttons);
  node.press = chosen => {
    for (const [index, [value]] of options.entries()) buttons[index].setAttribute("aria-pressed", value === chosen);
  };
  return node;
}

function table(headings, rows) {
  const head = h("tr", headings.map(text => h("th", {scope: "col"}, text)));
  const body = rows.map(([first, ...rest]) => h("tr", h("th", {scope: "row"}, first), rest.map(cell => h("td", cell))));
  return h("div.scrolls", h("table", h("thead", head), h("tbody", body)));
}

const card = (title, ...body) => h("section.card", h("h2", title), body);
const empty = text => h("p.empty", prose(text));
// The keyboard can scroll it, as it takes the focus.
const textBlock = text => h("pre", {tabindex: 0}, text);
// A list of names and values. Pairs that are false are skipped.
const facts = (selector, pairs) =>
  h(`dl${selector}`, pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

// Renders the code blocks and the inline code of Markdown. A link or an image in a model's words stays text.
function prose(text) {
  const parts = text.trim().split(/^```.*\n([^]*?)\n```$\n?|`([^`\n]+)`/m);
  // After each piece of plain text, split() gives both groups of the pattern: a block, and inline code.
  return parts.map((part, index) => {
    if (!part || index % 3 === 0) return part;
    return h(index % 3 === 1 ? "span.fenced" : "code", part);
  });
}
