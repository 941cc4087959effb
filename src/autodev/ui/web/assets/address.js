// The page's address, which holds all that the reader has chosen: #RUN/TAB/STEP?name=value&...
// So Back, a reload and a shared link all return to the same view. The options are:
//   y             how far the page is scrolled; in the timeline, how far beyond the start of STEP
//   open, closed  the sections that the reader has unfolded and folded, each by its key
//   search, agent the timeline's filters
//   output=all    the timeline shows all output
//   scope=all     the Changes tab shows the patch up to STEP, and not that step alone
//   runs          the filter of the list of runs

class Address {
  constructor(hash) {
    const [path, ...query] = hash.slice(1).split("?");
    const [run, tab, step] = path.split("/");
    this.run = run;
    this.tab = tab;
    this.step = /^\d+$/.test(step) ? Number(step) : null;
    this.options = new URLSearchParams(query.join("?"));
  }

  get hash() {
    const path = [this.run, this.tab, this.step].filter(part => part != null).join("/");
    return this.options.size ? `#${path}?${this.options}` : `#${path}`;
  }

  get(name) {
    return this.options.get(name);
  }

  // Sets the step and the options that `changes` names. One that is null or empty is removed.
  set({step = this.step, ...changes}) {
    this.step = step;
    for (const [name, value] of Object.entries(changes)) {
      if (value === null || value === "") this.options.delete(name);
      else this.options.set(name, value);
    }
    return this;
  }

  isOpen(key, byDefault) {
    return byDefault ? !this.options.has("closed", key) : this.options.has("open", key);
  }

  setOpen(key, isOpen, byDefault) {
    this.options.delete("open", key);
    this.options.delete("closed", key);
    if (isOpen !== byDefault) this.options.append(isOpen ? "open" : "closed", key);
  }
}

let address;
let shownHash; // this differs from location.hash only between a navigation and its event

function readAddress() {
  address = new Address(location.hash);
  shownHash = location.hash;
}

// Writes a change of the view to the address, with no new entry in the browser's history.
function saveAddress(changes = {}) {
  if (location.hash !== shownHash) return;
  history.replaceState(null, "", address.set(changes).hash);
  shownHash = location.hash;
}

// A section that folds, and whose state is kept in the address under `key`, which must be unique in its tab.
// `body` is called only when it is first opened, which keeps a long run quick.
function disclosure(selector, key, heading, body, isOpenByDefault = () => false) {
  const node = h(`details${selector}`, h("summary", {onclick: saveToggle}, heading));

  function saveToggle() {
    address.setOpen(key, !node.open, isOpenByDefault());
    saveAddress();
  }

  function build() {
    if (node.open && node.children.length === 1) add(node, body());
  }

  node.refresh = () => {
    node.open = address.isOpen(key, isOpenByDefault());
    build();
  };
  node.addEventListener("toggle", build);
  node.refresh();
  return node;
}

// Folds and unfolds the sections within `root`, as the address says.
function refreshDisclosures(root) {
  for (const node of root.querySelectorAll("details")) node.refresh();
}
