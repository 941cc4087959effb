// The Changes tab: the patch as it stood after any step, or what that step changed.

function changesTab(run) {
  let chosen = null, alone = false, shown = null; // with no step chosen, it keeps to the latest
  const current = () => Math.min(chosen ?? Infinity, run.lastSnapshot);
  const body = h("div"), label = h("output"), scope = h("div");
  const slider = h("input", {type: "range", min: 0, "aria-label": "Step", oninput: () => go(slider.valueAsNumber)});
  const [earlier, later] = [["Previous change", -1], ["Next change", 1]].map(([text, direction]) =>
    h("button", {type: "button", onclick: () => go(nearestChange(direction))}, text));

  function nearestChange(direction) {
    for (let step = current() + direction; step > 0 && step <= run.lastSnapshot; step += direction) {
      if (run.changedAt(step)) return step;
    }
  }
  function go(step) {
    chosen = step < run.lastSnapshot || alone ? step : null;
    update();
  }
  function setScope(value) {
    const options = [[false, "Patch so far"], [true, "This step alone"]];
    fill(scope, choice("Scope", options, alone = value, value => { alone = value; update(); }));
  }

  async function update() {
    const step = current(), span = [run.treeAt(alone ? step - 1 : 0), run.treeAt(step)], wanted = `${span} ${alone}`;
    Object.assign(slider, {max: run.lastSnapshot, value: step});
    label.textContent = `Step ${number(step)} of ${number(run.lastSnapshot)}`;
    earlier.disabled = !nearestChange(-1);
    later.disabled = !nearestChange(1);
    if (wanted === shown) return;
    shown = wanted;
    const diff = await source.diff(run.id, ...span);
    if (wanted === shown) fill(body, diffView(diff, alone ? "This step changed no file." : "No file has changed."));
  }

  setScope(false);
  const node = h("div", h("div.toolbar", scope, h("div.slider", slider, label), h("div.choice", earlier, later)), body);
  return {node, update, select(step) { setScope(true); go(step); }};
}
