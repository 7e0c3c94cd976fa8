// Any one symbol's intervals and outcomes.

function symbolChart(data, at) {
  const step = data.steps[at];
  const own = (column) => [...column.subarray(data.starts[at], data.starts[at + 1])];
  const [x, missed, counted] = [data.day, data.missed, data.prediction].map(own);
  const [forecast, outcome] = [counted, own(data.actual)].map((column) => column.map((steps) => steps * step));
  const [lower, upper] = [data.lower, data.upper].map((bound) => own(bound).map((steps, row) => (steps + counted[row]) * step));

  const finite = [...forecast, ...outcome, ...lower, ...upper].filter(Number.isFinite);
  const [least, most] = [Math.min, Math.max].map((pick) => finite.reduce((one, other) => pick(one, other), 0));
  const margin = 0.05 * (most - least) || step;
  const range = [least - margin, most + margin];
  const onChart = (bound) => bound.map((value) => Math.min(Math.max(value, range[0]), range[1]));

  const digits = Math.min(Math.max(Math.round(-Math.log10(step)) - 2, 0), 12);
  const words = (value) => (Number.isFinite(value) ? `${(100 * value).toFixed(digits)}%` : "none");
  const text = x.map(
    (_, row) => `Forecast: ${words(forecast[row])}<br>Bounds: ${words(lower[row])} to ${words(upper[row])}<br>Outcome: ${words(outcome[row])}`,
  );
  const silent = { x, mode: "lines", hoverinfo: "skip" };
  const misses = (column) => column.filter((_, row) => missed[row]);
  return {
    data: [
      { ...silent, y: onChart(lower), line: { width: 0 } },
      { ...silent, y: onChart(upper), line: { width: 0 }, fill: "tonexty", fillcolor: "#c7e0ee", key: ["interval", "#c7e0ee"] },
      { ...silent, y: outcome, line: { color: "#333", width: 0.7 }, key: ["outcome", "#333"] },
      { x, y: forecast, text, mode: "lines", line: { color: "#0072b2", width: 1 }, key: ["forecast", "#0072b2"], hovertemplate: "%{text}<extra></extra>" },
      { ...silent, x: misses(x), y: misses(outcome), mode: "markers", marker: { color: "#d55e00", size: 3.5 }, key: ["missed", "#d55e00"] },
    ],
    layout: {
      xaxis: axis("Date of the forecast", { type: "date", hoverformat: "%Y-%m-%d" }),
      yaxis: axis("Return", { tickformat: ",.4~%", range }),
      hovermode: "x",
      height: 360,
    },
  };
}

function setUpSymbols(holder, data) {
  const [menu, figure] = holder.querySelectorAll("select, figure");
  const coverage = new Map(Object.entries(data.coverage));
  for (const symbol of data.symbols) {
    const covered = coverage.has(symbol) ? ` (${(100 * coverage.get(symbol)).toFixed(1)}% covered)` : "";
    element("option", symbol + covered, menu).value = symbol;
  }
  showNote(holder, data.note);
  menu.selectedIndex = Math.max(data.symbols.indexOf(data.first), 0);
  menu.onchange = () => {
    setChart(figure, symbolChart(data, menu.selectedIndex));
    draw(figure);
  };
  menu.onchange();
}
