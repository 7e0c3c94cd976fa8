// The holdings at any rebalance, and the chart of weights through time.

const TALLEST_CHART = 820;
const ROW_HEIGHT = 12;

function percent(share, sign = "") {
  if (Number.isNaN(share)) return "-";
  return Number.isFinite(share) ? `${share > 0 ? sign : ""}${(100 * share).toFixed(2)}%` : "none";
}

function holdingsTable(holder, data, book, at) {
  const decided = data.decided[at];
  const heldOn = data.heldOn?.[at];
  const headings = ["Symbol", "Forecast", "Lower", "Upper", "Outcome", ...(heldOn ? ["Target", "Held", "Quantity"] : ["Weight"])];
  const [head, body] = holder.querySelectorAll("thead, tbody");
  head.replaceChildren();
  body.replaceChildren();
  const top = head.insertRow();
  for (const heading of headings) element("th", heading, top);

  const rows = [];
  for (let row = data.starts[at]; row < data.starts[at + 1]; row++) {
    if (!Number.isNaN(book.target[row]) || book.quantity?.[row]) rows.push(row);
  }
  rows.sort((one, other) => (book.target[other] || 0) - (book.target[one] || 0));
  for (const row of rows) {
    const returns = [data.prediction, data.lower, data.upper, data.actual].map((column) => percent(column[row], "+"));
    const cells = [data.symbols[data.symbol[row]], ...returns, percent(book.target[row] || 0)];
    if (heldOn) {
      const quantity = book.quantity[row];
      cells.push(percent(quantity ? book.weight[row] : 0), quantity.toLocaleString("en-US", { maximumSignificantDigits: 15 }));
    }
    const line = body.insertRow();
    line.classList.toggle("missed", data.missed[row] === 1);
    for (const cell of cells) element("td", cell, line);
  }

  let title = `Decided at the close of ${decided}`;
  if (heldOn) title += heldOn > decided ? `; held at the close of ${heldOn}` : "; held at that close, before its orders fill";
  holder.querySelector("h3").textContent = `${title}: ${rows.length ? `${rows.length} symbol(s)` : "nothing but cash"}`;
  fit(holder);
}

function weightsChart(figure, data, book) {
  // A basket is drawn from the session in which it is first held, up to the next one's.
  const from = data.heldOn ?? data.decided;
  const count = data.decided.filter((day) => !data.heldOn || day < data.end).length;
  const weights = book.weight ?? book.target;
  const bySymbol = new Map();
  let [least, most] = [0, 0];
  for (let at = 0; at < count; at++) {
    for (let row = data.starts[at]; row < data.starts[at + 1]; row++) {
      if (!weights[row]) continue;
      if (!bySymbol.has(data.symbol[row])) bySymbol.set(data.symbol[row], new Array(count).fill(0));
      bySymbol.get(data.symbol[row])[at] = weights[row];
      [least, most] = [Math.min(least, weights[row]), Math.max(most, weights[row])];
    }
  }
  figure.hidden = !bySymbol.size;
  const symbols = [...bySymbol.keys()].sort((one, other) => one - other);
  const isNamed = symbols.length * ROW_HEIGHT < TALLEST_CHART;
  const edges = [...from.slice(0, count), data.end].map(Date.parse);
  edges[count] = Math.max(edges[count], edges[count - 1] + 86_400_000);
  const limit = Math.max(most, -least);
  const heat = {
    type: "heatmap",
    x: edges,
    y: symbols.map((symbol) => plain(data.symbols[symbol])),
    z: symbols.map((symbol) => bySymbol.get(symbol)),
    text: new Array(symbols.length).fill(from),
    hovertemplate: "%{y}, from %{text}<br>Weight: %{z:.2%} of equity<extra></extra>",
    zmin: least < 0 ? -limit : 0,
    zmax: limit,
    colorscale: least < 0
      ? [[0, "#7f2704"], [0.35, "#fd8d3c"], [0.5, "#fff"], [0.65, "#6baed6"], [1, "#08306b"]]
      : [[0, "#fff"], [0.3, "#6baed6"], [1, "#08306b"]],
    colorbar: { tickformat: ".1~%", thickness: 8, outlinewidth: 0, xpad: 4, title: { text: "Weight" } },
  };
  const names = { type: "category", autorange: "reversed", showgrid: false, tickfont: { size: 9 }, ticks: "" };
  figure.querySelector("p").textContent =
    `${data.heldOn ? "As held after each rebalance" : "From each decision"}: all ${symbols.length} symbols, at ${count} rebalances.` +
    (least < 0 ? " Longs are blue, and shorts orange." : "") +
    (isNamed ? "" : " There is no room for their names: point at a row to see it.");
  const layout = {
    xaxis: axis("Date", { type: "date", showgrid: false }),
    yaxis: axis("Symbol", { ...names, ...(isNamed ? { dtick: 1 } : { showticklabels: false }) }),
    height: 70 + Math.min(Math.max(ROW_HEIGHT * symbols.length, 120), TALLEST_CHART),
  };
  setChart(figure, { data: [heat], layout });
  draw(figure);
}

function setUpHoldings(holder, data) {
  const [sizer, rebalance] = holder.querySelectorAll("select");
  const [earlier, later] = holder.querySelectorAll(".controls button");
  for (const [name] of data.sizers) element("option", name, sizer);
  for (const day of data.decided) element("option", day, rebalance);
  showNote(holder, data.note);
  holder.querySelector(".meanings").textContent =
    "An outcome in orange missed its interval, and a dash is not known." +
    (data.heldOn ? " Target is what the sizer asked for; Held and Quantity are the account's position at that close." : "");

  const book = () => data.sizers[sizer.selectedIndex][1];
  const choose = (at) => {
    rebalance.selectedIndex = at;
    earlier.disabled = at === 0;
    later.disabled = at === data.decided.length - 1;
    holdingsTable(holder.querySelector(".table"), data, book(), at);
  };
  rebalance.onchange = () => choose(rebalance.selectedIndex);
  earlier.onclick = () => choose(rebalance.selectedIndex - 1);
  later.onclick = () => choose(rebalance.selectedIndex + 1);
  sizer.onchange = () => {
    rebalance.onchange();
    weightsChart(holder.querySelector("figure"), data, book());
  };
  // It opens on the last rebalance whose orders have had a session to fill in.
  rebalance.selectedIndex = Math.max(data.decided.findLastIndex((day) => !data.heldOn || day < data.end), 0);
  sizer.onchange();
}
