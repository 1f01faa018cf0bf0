// Building elements. Cluster text only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "line", "path", "rect", "text", "title"]);

// An attribute that is a function listens for the event of its name. Empty children are left out.
function element(tag, { style = {}, ...attributes } = {}, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const byId = (id) => document.getElementById(id);
const numberText = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${numberText(number)} ${noun}${number === 1 ? "" : "s"}`;
const percentText = (percent) => (percent == null ? "n/a" : `${Math.round(percent)}%`);
const timeText = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");
const colorOf = (color) => ({ "--color": typeof color === "number" ? `var(--series-${color})` : color });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const distinct = (...lists) => [...new Set(lists.flat())].sort();
const sentence = (...content) => element("p", {}, content);
const quiet = (...content) => element("p", { class: "quiet" }, content);
const code = (text) => element("code", {}, text);
const heading = (text) => element("h3", {}, text);
const alarm = (text, isAlarm = true) => element("span", { class: isAlarm ? "alarm" : "" }, text);
const below = (text) => text && element("div", { class: "quiet" }, text);
const list = (items) => element("ul", {}, items.map((item) => element("li", {}, item)));
const button = (text, click, attributes) => element("button", { type: "button", click, ...attributes }, text);
const listed = (names, most) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${numberText(names.length - most)} more` : "");

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

// `keyOf` gives a row's rank as a list of numbers or texts. The highest come first.
function ranked(rows, keyOf) {
  const compare = ([a], [b]) => {
    const index = a.findIndex((value, place) => value !== b[place]);
    if (index < 0) return 0;
    return typeof a[index] === "string" ? b[index].localeCompare(a[index], "en", { numeric: true }) : b[index] - a[index];
  };
  return rows.map((row) => [keyOf(row), row]).sort(compare).map(([, row]) => row);
}

// Draws only the items that are asked for, which keeps a large cluster's page quick.
function paged(id, parent, items, drawn, first, step = 100) {
  const key = `rows-${id}`;
  let shown = 0;
  const show = (count) => {
    const added = items.slice(shown, count).map(drawn);
    parent.append(...added);
    shown += added.length;
    status.textContent = `${numberText(shown)} of ${numberText(items.length)}`;
    more.hidden = shown === items.length;
    return added;
  };
  const showMore = () => {
    const [next] = show(shown + step);
    remember({ [key]: shown });
    focusOn(next);
  };
  const status = element("span", { class: "quiet" });
  const more = element("div", { class: "more" }, button("Show more", showMore), status);
  show(Math.max(first, Number(chosen(key)) || 0));
  return more;
}
