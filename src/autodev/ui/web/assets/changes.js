// The Changes tab: the whole patch, the patch as it stood after any step, or what one step changed.

function changesTab(run) {
  const body = h("div");
  const label = h("output");
  const scope = choice("Scope", [[false, "Patch so far"], [true, "This step alone"]], alone => goTo(currentStep(), alone));
  const slider = h("input", {type: "range", min: 0, "aria-label": "Step", oninput: () => goTo(slider.valueAsNumber)});
  const previous = h("button", {type: "button", onclick: () => goTo(nearestChange(-1))}, "Previous change");
  const next = h("button", {type: "button", onclick: () => goTo(nearestChange(1))}, "Next change");
  const toolbar = h("div.toolbar", scope, h("div.slider", slider, label), h("div.choice", previous, next));
  // A review or a verification judges a change that was made elsewhere, and not step by step.
  const hasSteps = !run.isVerification && run.summary.kind !== "review";
  let shownKey = null; // names the diff that is shown or being loaded

  const isWholePatch = () => !hasSteps || address.step === null;
  const isStepAlone = () => !isWholePatch() && address.get("scope") !== "all";
  const currentStep = () => Math.min(address.step ?? Infinity, run.lastSnapshot);

  // The nearest step that changed a file, before the current one (-1) or after it (1).
  function nearestChange(direction) {
    for (let step = currentStep() + direction; step > 0 && step <= run.lastSnapshot; step += direction) {
      if (run.changedAt(step)) return step;
    }
  }

  function goTo(step, alone = isStepAlone()) {
    if (alone) saveAddress({step, scope: null});
    else if (step < run.lastSnapshot) saveAddress({step, scope: "all"});
    else saveAddress({step: null, scope: null});
    update();
  }

  function treesToCompare() {
    if (isWholePatch()) return run.summary.trees;
    const {base, before, after} = run.treesAt(currentStep());
    return [isStepAlone() ? before : base, after];
  }

  function messageIfEmpty() {
    if (isStepAlone()) return "This step changed no file.";
    if (run.summary.kind === "review") return "This review did not store the branch's files. Its objective has the diff.";
    return "No file has changed.";
  }

  function drawToolbar() {
    slider.max = run.lastSnapshot;
    slider.value = currentStep();
    label.textContent = `Step ${number(currentStep())} of ${number(run.lastSnapshot)}`;
    previous.disabled = !nearestChange(-1);
    next.disabled = !nearestChange(1);
    scope.press(isStepAlone());
  }

  // With `clear`, the diff that was shown goes at once, so that it is never seen under another's address.
  async function update(clear = false) {
    drawToolbar();
    const [oldTree, newTree] = treesToCompare();
    const key = `${oldTree} ${newTree} ${isStepAlone()}`;
    if (key === shownKey) return;
    shownKey = key;
    if (clear) fill(body, empty("Loading\u2026"));
    const ifEmpty = messageIfEmpty();
    const diff = await source.diff(run.id, oldTree, newTree);
    if (key === shownKey) fill(body, diffView(diff, ifEmpty)); // or else the reader has moved on meanwhile
  }

  const compared = run.summary.compared && h("p.compared", `This compares ${run.summary.compared}.`);
  return {node: h("div", hasSteps ? toolbar : compared, body), update, show: () => update(true)};
}
