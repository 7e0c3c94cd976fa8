// Wires the page together. The body gets `data-ready` when everything is drawn.

function setPrinted(isPrinted) {
  document.body.classList.toggle("printed", isPrinted);
  layOut();
}

// Buttons, because a link to a part of the page would leave a notebook's frame.
const sections = document.querySelectorAll("section");
document.querySelectorAll("nav button").forEach((button, at) => (button.onclick = () => sections[at].scrollIntoView()));

for (const choice of document.querySelectorAll(".choice")) {
  const menu = choice.querySelector("select");
  menu.autocomplete = "off";
  menu.onchange = () => {
    choice.querySelectorAll(".option").forEach((option, at) => (option.hidden = at !== menu.selectedIndex));
    layOut();
  };
}

addEventListener("resize", layOut);
addEventListener("beforeprint", () => setPrinted(true));
addEventListener("afterprint", () => setPrinted(false));
matchMedia("print").addEventListener("change", (media) => setPrinted(media.matches));
setPrinted(matchMedia("print").matches);

for (const script of document.querySelectorAll("figure script")) {
  setChart(script.parentElement, await unpacked(script));
  draw(script.parentElement);
}
for (const [name, setUp] of [["holdings", setUpHoldings], ["symbols", setUpSymbols]]) {
  const data = await unpacked(document.getElementById(`${name}-data`));
  if (data) setUp(document.getElementById(name), data);
}
document.body.dataset.ready = "yes";
