// The Changes tab: the patch as it stood after any step, or what that step changed.

function changesTab(run) {
  let chosenStep = null; // null follows the latest step
  let stepAlone = false;
  let shownKey = null; // names the diff that is shown or being loaded
  const currentStep = () => Math.min(chosenStep ?? Infinity, run.lastSnapshot);
  const body = h("div");
  const label = h("output");
  const scope = h("div");
  const slider = h("input", {type: "range", min: 0, "aria-label": "Step", oninput: () => goTo(slider.valueAsNumber)});
  const previous = h("button", {type: "button", onclick: () => goTo(nearestChange(-1))}, "Previous change");
  const next = h("button", {type: "button", onclick: () => goTo(nearestChange(1))}, "Next change");

  // The nearest step that changed a file, before the current one (-1) or after it (1).
  function nearestChange(direction) {
    for (let step = currentStep() + direction; step > 0 && step <= run.lastSnapshot; step += direction) {
      if (run.changedAt(step)) return step;
    }
  }

  function goTo(step) {
    chosenStep = step < run.lastSnapshot || stepAlone ? step : null;
    update();
  }

  function setScope(alone) {
    stepAlone = alone;
    fill(scope, choice("Scope", [[false, "Patch so far"], [true, "This step alone"]], alone, chosen => {
      stepAlone = chosen;
      update();
    }));
  }

  async function update() {
    const step = currentStep();
    slider.max = run.lastSnapshot;
    slider.value = step;
    label.textContent = `Step ${number(step)} of ${number(run.lastSnapshot)}`;
    previous.disabled = !nearestChange(-1);
    next.disabled = !nearestChange(1);

    const oldTree = run.treeAt(stepAlone ? step - 1 : 0);
    const newTree = run.treeAt(step);
    const key = `${oldTree} ${newTree} ${stepAlone}`;
    if (key === shownKey) return;
    shownKey = key;
    const diff = await source.diff(run.id, oldTree, newTree);
    if (key !== shownKey) return; // the reader has moved on meanwhile
    fill(body, diffView(diff, stepAlone ? "This step changed no file." : "No file has changed."));
  }

  function select(step) {
    setScope(true);
    goTo(step);
  }

  setScope(false);
  const toolbar = h("div.toolbar", scope, h("div.slider", slider, label), h("div.choice", previous, next));
  return {node: h("div", toolbar, body), update, select};
}
