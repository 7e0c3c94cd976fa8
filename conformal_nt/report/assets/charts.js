// Draws charts and fits tables, at whatever width the page has.

const NARROW = 500;
const specs = new Map();
const drawnWidths = new Map();

/** Plotly reads some HTML in its labels. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function element(tag, text, parent) {
  const made = parent.appendChild(document.createElement(tag));
  made.textContent = text;
  return made;
}

function setChart(figure, spec) {
  specs.set(figure, spec);
  drawnWidths.delete(figure);
  const legend = figure.querySelector(".legend");
  const keyed = spec.data.filter((trace) => trace.key);
  legend.replaceChildren();
  for (const trace of keyed.length > 1 || spec.layout.legend_always ? keyed : []) {
    const [name, colour] = trace.key;
    const button = element("button", "", legend);
    element("i", "", button).style.background = colour;
    button.append(name);
    button.onclick = () => {
      trace.visible = trace.visible === false;
      button.ariaPressed = trace.visible;
      drawnWidths.delete(figure);
      draw(figure);
    };
  }
}

/** Unless it is hidden, or already drawn at this width. */
function draw(figure) {
  const plot = figure.querySelector(".plot");
  const width = plot.clientWidth;
  if (!width || drawnWidths.get(figure) === width) return;
  drawnWidths.set(figure, width);
  const { data, layout } = specs.get(figure);
  // Under a finger, a drag has to scroll the page.
  const zooms = !matchMedia("(pointer: coarse), (max-width: 760px)").matches;
  const usual = {
    width,
    margin: { l: 40, r: 14, t: 10, b: 30 },
    font: { family: "system-ui, sans-serif", size: width < NARROW ? 10 : 12, color: "#1c2128" },
    showlegend: false,
    hoverlabel: { align: "left" },
    dragmode: zooms && "zoom",
  };
  const config = { displaylogo: false, showTips: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  if (!zooms) Object.assign(config, { displayModeBar: false, showAxisDragHandles: false });
  // Plotly writes the ranges that it finds into the layout, and they only suit this width.
  Plotly.newPlot(plot, data, { ...usual, ...structuredClone(layout) }, config);
}

function fit(holder) {
  const table = holder.querySelector("table");
  if (!table.rows.length) return;
  const fits = () => table.offsetWidth <= holder.clientWidth;
  holder.classList.remove("tight", "cards");
  // Sentences would fit anything, one word to a line.
  const isCramped = holder.clientWidth < NARROW && table.classList.contains("answered");
  if (fits() && !isCramped) return;
  holder.classList.add("tight");
  if (fits() && !isCramped) return;
  holder.classList.replace("tight", "cards");
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex];
}

function layOut() {
  document.querySelectorAll(".table").forEach(fit);
  for (const figure of specs.keys()) draw(figure);
}

function axis(title, more) {
  const named = { text: title, standoff: 8, font: { size: 12 } };
  return { title: named, gridcolor: "#eceef1", zeroline: false, automargin: true, ...more };
}

function showNote(holder, note) {
  Object.assign(holder.querySelector(".note"), { textContent: note, hidden: !note });
}
