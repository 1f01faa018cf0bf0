// Draws the page and sets its controls from the address. The controls only change the address.

const report = JSON.parse(byId("data").textContent);
const prepared = new Map();

// Each section's title, its name in the menu, how to draw it, and when it has something to show.
const SECTIONS = {
  "single-points": ["Single points of failure", "Single points", singlePoints],
  pending: ["Pods with no node", "Pending", pending, (view) => view.own(view.cluster.pending).length],
  picture: ["The cluster", "Picture", picture],
  plan: ["The plan", "Plan", plan, (view) => view.cluster.plan],
  losses: ["If a zone is lost", "Lost zone", losses],
  reserve: ["The reserve", "Reserve", reserve, (view) => view.cluster.reserves.length],
  groups: ["Node groups", "Groups", groups, (view) => view.cluster.groups.length],
  held: ["Nodes that are held", "Held nodes", heldNodes, (view) => view.own(view.cluster.held).length],
  trend: ["Over time", "Trend", trend, (view) => view.cluster.times.length > 1],
  workloads: ["Workloads", "Workloads", workloads],
  findings: ["Findings", "Findings", findings],
  nodes: ["Node utilization", "Nodes", nodes],
  unverified: ["What the snapshot cannot show", "Not verified", unverified, (view) => view.cluster.unverified.length],
};

const lacksAll = (cluster) => cluster.lacks.length === report.namespaces?.length;

// An address may name what this page, or this cluster, does not have. The page then says so.
function currentView() {
  const [raw] = ranked(report.clusters, (each) => [each.name === chosen("cluster"), !lacksAll(each), Boolean(each.plan)]);
  if (!prepared.has(raw)) prepared.set(raw, prepare(raw));
  const cluster = prepared.get(raw);
  const found = {
    cluster: raw.name === chosen("cluster"),
    namespace: cluster.namespaces.includes(chosen("namespace")),
    workload: cluster.workloadOf.has(chosen("workload")),
  };
  const absent = Object.keys(found).filter((name) => chosen(name) && !found[name]);
  return { ...viewOf(cluster, found.namespace ? chosen("namespace") : "", chosen("filter").trim()), absent };
}

function drawHeader(view) {
  const { cluster } = view;
  const all = report.namespaces ? `only ${listed(report.namespaces, 8)}` : "all";
  byId("title").textContent = cluster.name;
  byId("scope").textContent = `Snapshot of ${timeText(cluster.times.at(-1))} UTC. Policy: ${report.policy}. Namespaces: ${view.namespace ? `only ${view.namespace}` : all}.`;
  byId("cluster").selectedIndex = report.clusters.findIndex(({ name }) => name === cluster.name);
  byId("namespace").replaceChildren(new Option("All", ""), ...cluster.namespaces.map((name) => new Option(name, name)));
  byId("namespace").value = view.namespace;
  if (byId("filter").value !== chosen("filter")) byId("filter").value = chosen("filter");
  const theme = ["light", "dark"].includes(chosen("theme")) ? chosen("theme") : "";
  byId("theme").value = document.documentElement.style.colorScheme = theme;
  byId("remarks").replaceChildren(
    ...view.absent.map((name) => sentence(alarm(`The address asks for the ${name} ${chosen(name)}, which is not on this page, so that is ignored.`))),
    ...(cluster.lacks.length ? [sentence(alarm(`This cluster has no namespace ${listed(cluster.lacks, 8)}.`), lacksAll(cluster) && " So the page tells nothing about it.")] : []),
    ...alarms(view),
  );
  drawNotice(view);
}

// It stays on the screen, wherever the reader is. `pointed` tells of the node that has the focus.
function drawNotice(view, pointed) {
  const { cluster, filter } = view;
  const box = cluster.nodeNamed.has(filter) && nodeStates(cluster, showsAfter(cluster)).find(({ node }) => node.name === filter);
  byId("pointed").textContent = pointed ?? (box ? nodeFacts(box) : "");
  byId("filtering").textContent = filter && `The filter ${box ? "by this node" : `“${filter}”`} hides rows of the tables. Totals and sentences still count every row.`;
  byId("clear").hidden = !filter;
  byId("notice").hidden = !filter && !pointed;
}

function draw() {
  const view = currentView();
  const isEmpty = lacksAll(view.cluster);
  const shown = Object.entries(SECTIONS).filter(([, [, , , isShown]]) => !isEmpty && (!isShown || isShown(view)));
  const section = ([id, [title, , drawn]]) => element("section", { id }, element("h2", {}, title), drawn(view));
  keepingPlace(() => {
    byId("menu").replaceChildren(...shown.map(([id, [, name]]) => button(name, () => goToSection(id))));
    byId("tiles").replaceChildren(...(isEmpty ? [] : tiles(view)));
    byId("sections").replaceChildren(...shown.map(section));
    drawHeader(view);
  });
}

function clearFilter() {
  const filter = chosen("filter");
  choose({ filter: "" });
  (byId(`node-${filter}`) ?? byId("filter")).focus({ preventScroll: true });
}

byId("cluster").append(...report.clusters.map(({ name }) => new Option(name, name)));
byId("cluster-label").hidden = report.clusters.length < 2;
for (const name of ["cluster", "namespace", "theme"]) {
  byId(name).addEventListener("change", ({ target }) => choose({ [name]: target.value }));
}
byId("filter").addEventListener("input", ({ target }) => choose({ filter: target.value }, { replaces: Boolean(chosen("filter") && target.value) }));
byId("clear").addEventListener("click", clearFilter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", draw);
addEventListener("pageshow", () => drawHeader(currentView())); // after the browser has restored the controls
keepFocusInSight();
draw();
