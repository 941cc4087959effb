// The Usage tab: plots of tokens and cost by step, and each agent's share.

// A bar chart by step.
// Each series has a label, a colour, and a function that gives its value at a step.
// They are drawn back to front, and do not stack.
function plot(title, steps, format, series) {
  const highest = steps.reduce((top, step) => Math.max(top, ...series.map(({value}) => value(step))), 0) || 1;
  // The top of the scale is the next round number.
  const unit = 10 ** Math.floor(Math.log10(highest));
  const top = unit * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find(factor => factor * unit >= highest);
  const width = steps.length > 120 ? 1 : 0.8;
  const readout = h("span.readout");
  const bars = value => steps.map((step, n) => `M${n + (1 - width) / 2} 100v${-100 * value(step) / top}h${width}V100z`);
  const describe = step =>
    `Step ${step.step}: ${series.map(({label, value}) => `${format(value(step))} ${label}`).join(", ")}`;
  const showReadout = step => fill(readout, describe(step ?? steps.at(-1)));
  const picture = h("svg", {
    viewBox: `0 0 ${steps.length} 100`, preserveAspectRatio: "none", role: "img",
    "aria-label": `${title}, up to ${format(highest)}. ${describe(steps.at(-1))}`,
    onpointermove: event => showReadout(steps[Math.floor(event.offsetX / picture.clientWidth * steps.length)]),
    onpointerleave: () => showReadout(),
  }, [0, 50, 100].map(y => h("line", {x2: steps.length, y1: y, y2: y})),
  series.map(({colour, value}) => h(`path.${colour}`, {d: bars(value).join("")})));
  showReadout();
  return card(title, h("div.plot",
    h("div.scale", {"aria-hidden": "true"}, [top, top / 2, 0].map(value => h("span", format(value)))), picture,
    h("div.axis", {"aria-hidden": "true"}, h("span", "Step 1"), h("span", number(steps.length))),
    h("div.legend", series.length > 1 && series.map(({label, colour}) => h(`span.key.${colour}`, label)), readout)));
}

// Plots the running total: the cost, or the tokens if the model has no known price.
function totalPlot(steps) {
  const series = value => [{label: "in all", colour: "agent1", value}];
  if (steps.at(-1).cost == null) return plot("Tokens so far (the price is unknown)", steps, compact, series(step => step.tokens));
  return plot("Cost so far", steps, dollars, series(step => step.cost ?? 0));
}

function usageView({steps, summary}) {
  if (!steps.length) return empty("The model has not replied yet.");
  const rows = summary.agents.map(({name, model, usage, cost}) => [
    name, model, number(usage.input_tokens), number(usage.cache_read_tokens), number(usage.output_tokens),
    usage.input_tokens ? dollars(cost) : "",
  ]);
  return [
    h("div.plots",
      plot("Tokens in each step", steps, compact, [
        {label: "in", colour: "pale", value: step => step.usage.input_tokens},
        {label: "of them cached", colour: "agent0", value: step => step.usage.cache_read_tokens},
        {label: "out", colour: "agent2", value: step => step.usage.output_tokens},
      ]),
      totalPlot(steps)),
    card(summary.ranking.length ? "By agent, in this attempt" : "By agent",
      table(["Agent", "Model", "Tokens in", "Of them cached", "Tokens out", "Cost"], rows)),
  ];
}

function usageTab(run) {
  const node = h("div");
  return {node, update: () => fill(node, usageView(run))};
}
