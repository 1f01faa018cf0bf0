// Tables. This is the only place where the filter hides anything, and it always says how much.
// So a section works out its figures and its sentences from all its rows.

const LONGEST_UNBROKEN = 24; // a longer name may wrap, so that the last column stays in sight

// A column is { name, show(row), rank(row), kind }. One with a rank can be sorted by.
const textColumn = (name, text, show = text) => ({ name, show, rank: (row) => text(row) ?? "", isText: true });
const numberColumn = (name, rank, show = (row) => numberText(rank(row))) => ({ name, show, rank, kind: "number" });
const proseColumn = (name, text, more) => ({ name, show: (row) => [text(row), below(more?.(row))], kind: "prose" });
const workloadColumn = (name = "Workload") => textColumn(name, (row) => shortName(row), (row) => workloadLink(row));

function workloadLink(row) {
  if (!row.workload) return row.node ?? "the cluster";
  const workload = workloadKey(row);
  const kind = row.workload.split("/")[0];
  const click = (event) => {
    event.preventDefault();
    choose({ workload });
    goToSection("picture", byId("workload") ?? undefined);
  };
  const link = element("a", { href: addressWith({ workload }), title: "Show where its pods are", click }, shortName(row));
  return [link, kind !== "Deployment" && element("span", { class: "quiet" }, ` ${kind}`)];
}

// `rows` come the worst first. `terms(row)` are the names and words by which the filter finds one.
function table(view, id, { rows, columns, terms, noun, first = 10 }) {
  if (!rows.length) return null;
  const matching = terms ? rows.filter((row) => view.matches(row, terms)) : rows;
  const hidden = rows.length - matching.length;
  const said = matching.length
    ? `The filter shows ${numberText(matching.length)} of ${counted(rows.length, noun)}.`
    : `Nothing here matches “${view.filter}”. The filter hides ${counted(hidden, noun)}.`;
  const note = hidden > 0 && element("p", { class: "filtered" }, said);
  if (!matching.length) return element("div", { id }, note);

  const key = `sort-${id}`;
  const order = chosen(key);
  const by = columns.find(({ name, rank }) => rank && [name, `-${name}`].includes(order));
  const sorted = by ? ranked(matching, (row) => [by.rank(row)]) : matching;
  if (by?.name === order) sorted.reverse();
  const head = columns.map((column) => {
    const { name, rank, kind = "" } = column;
    const orders = column.isText ? [name, `-${name}`] : [`-${name}`, name];
    const sort = () => choose({ [key]: orders[orders.indexOf(order) + 1] });
    const state = column === by ? { "aria-sort": name === order ? "ascending" : "descending" } : {};
    return element("th", { class: kind, scope: "col", ...state }, rank ? button(name, sort, { id: `${key}-${columns.indexOf(column)}` }) : name);
  });
  const cellOf = (row, { name, show, kind = "", share }) => {
    const style = share ? { "--share": `${100 * share(row)}%` } : {};
    const cell = element("td", { class: kind, "data-name": name, style }, show(row));
    if (!kind && cell.textContent.length > LONGEST_UNBROKEN) cell.classList.add("long");
    return cell;
  };
  const body = element("tbody");
  const more = paged(id, body, sorted, (row) => element("tr", {}, columns.map((column) => cellOf(row, column))), first);
  const whole = element("table", {}, element("thead", {}, element("tr", {}, head)), body);
  return element("div", { id }, note, element("div", { class: "scroll" }, whole), more);
}
