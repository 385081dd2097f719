// Elements and figures. Strings become text nodes or attribute values, and never markup.

const SERIES = 8;
const byId = (id) => document.getElementById(id);
const sum = (items, part) => items.reduce((total, item) => total + part(item), 0);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tint = (series) => ({ "--series": `var(--series-${series % SERIES})` });

const significant = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const figure = (value) => (value >= 100 ? whole(value) : significant.format(value));
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function duration(us) {
  if (us < 1e3) return `${figure(us)} µs`;
  return us < 1e6 ? `${figure(us / 1e3)} ms` : `${figure(us / 1e6)} s`;
}
