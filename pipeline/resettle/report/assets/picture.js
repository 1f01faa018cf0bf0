// The picture of the cluster: a box for each node, by zone and pool.

const MOST_NAMED_NODES = 120; // more are drawn small, and the notice names the one that is chosen
const MOST_BOXES = 450;
const MOST_OPTIONS = 200;

// A node as it is, or as the plan is expected to leave it.
function nodeStates(cluster, isAfter) {
  const changes = new Map(isAfter ? cluster.plan.changes : []);
  const cordons = new Map((isAfter ? cluster.plan.cordons : []).map((row) => [row.node, row.staying ? "cordoned" : "emptied"]));
  return cluster.nodes.map((node) => {
    const change = changes.get(node.name) ?? { pods: 0, cpu: 0, memory: 0 };
    const after = (name) => (node[name] == null ? null : Math.max(node[name] + change[name], 0));
    const state = node.state === "NotReady" ? node.state : (cordons.get(node.name) ?? node.state);
    return { node, state, pods: after("pods"), cpu: after("cpu"), memory: after("memory") };
  });
}

const showsAfter = (cluster) => Boolean(cluster.plan) && chosen("when") === "after";
const podsText = ({ node, pods }) => (pods === node.pods ? counted(pods, "pod") : `${node.pods} → ${counted(pods, "pod")}`);

function nodeFacts(box) {
  const { node, state, cpu, memory, held } = box;
  const facts = [node.name, state, podsText(box), `CPU ${percentText(cpu)}`, `memory ${percentText(memory)}`, held && `${held} of the workload`];
  return facts.filter(Boolean).join(", ");
}

function nodeBox(view, box, isSmall) {
  const { node, state, cpu, memory, held, isMatch } = box;
  const title = nodeFacts(box);
  const classes = ["node", state && "closed", held && "holds", !isMatch && "faded"].filter(Boolean).join(" ");
  const style = { "--cpu": `${cpu ?? 0}%`, "--memory": `${memory ?? 0}%` };
  const content = isSmall
    ? held > 0 && `${held}`
    : [element("span", { class: "name" }, node.name), held > 0 && element("b", {}, `${held}`), element("small", {}, podsText(box), state && [", ", alarm(state)])];
  const filter = () => choose({ filter: chosen("filter") === node.name ? "" : node.name });
  const focus = ({ target }) => target.matches(":focus-visible") && drawNotice(view, title);
  const blur = ({ target }) => target.isConnected && byId("pointed").textContent === title && drawNotice(view);
  return button(content, filter, { id: `node-${node.name}`, class: classes, title, "aria-label": title, tabindex: -1, style, focus, blur });
}

function pictureControls(view, workload, isAfter) {
  const offered = view.own(view.cluster.workloads).filter((row) => view.matches(row, view.workloadTerms));
  const shown = new Set([workload, ...offered.slice(0, MOST_OPTIONS)].filter(Boolean));
  const option = (row) => new Option(`${shortName(row)} (${row.workload.split("/")[0]})`, workloadKey(row), false, row === workload);
  const rest = offered.length > MOST_OPTIONS && element("option", { disabled: "" }, "Use the filter to find others");
  const change = ({ target }) => choose({ workload: target.value });
  const select = element("select", { id: "workload", change }, new Option("None", ""), [...shown].map(option), rest);
  const moment = (text, when) => button(text, () => choose({ when }), { id: `when-${when}`, "aria-pressed": isAfter === Boolean(when) });
  return element(
    "div",
    { class: "controls" },
    element("label", {}, "Mark the pods of", select),
    view.cluster.plan && element("div", { class: "switch" }, moment("Before the plan", ""), moment("After the plan", "after")),
    legend([{ name: "CPU requested", color: 0 }, { name: "Memory requested", color: 2 }, { name: "Pods of the workload", color: 1 }]),
  );
}

function whereItIs(workload, isAfter) {
  const { pods, byNode, byZone } = isAfter ? workload.after : workload.before;
  const zones = [...byZone.keys()].filter(Boolean).length;
  const waiting = workload.pods.length - workload.before.pods;
  return element(
    "p",
    { id: "whereabouts" },
    `${shortName(workload)} ${isAfter ? "is expected to have" : "has"} ${counted(pods, "pod")} on ${counted(byNode.size, "node")}`,
    zones ? ` in ${counted(zones, "zone")}.` : ".",
    waiting > 0 && ` Pods with no node now: ${numberText(waiting)}.`,
  );
}

function picture(view) {
  const { cluster } = view;
  if (!cluster.nodes.length) return sentence("The snapshot has no nodes.");
  const isAfter = showsAfter(cluster);
  const workload = cluster.workloadOf.get(chosen("workload"));
  const held = workload?.[isAfter ? "after" : "before"].byNode;
  const terms = nodeTermsOf(view);
  const states = nodeStates(cluster, isAfter).map((each) => ({ ...each, held: held?.get(each.node) ?? 0, isMatch: view.matches(each.node, terms) }));
  const isSmall = states.length > MOST_NAMED_NODES;
  const poolText = ({ node }) => [node.pool, node.is_spot && node.pool !== "spot" && "spot"].filter(Boolean).join(", ") || "no pool label";
  // A box that is tapped stays in its place, unless a match could else be among those not drawn.
  const notable = (own) => (each) => [each.held > 0, own.length > most && each.isMatch, Boolean(each.state), Math.max(each.cpu, each.memory)];
  const byName = [...groupBy(states, poolText)].sort(([a], [b]) => a.localeCompare(b));
  const pools = byName.length > 8 ? ranked(byName, ([, own]) => [own.some((each) => each.held), own.some((each) => each.isMatch)]) : byName;
  const most = isSmall ? Math.ceil(MOST_BOXES / Math.min(pools.length, 8) / cluster.zones.length) : MOST_NAMED_NODES;
  const group = (name, zone, own) => {
    const boxes = element("div", { class: isSmall ? "boxes small" : "boxes" });
    const more = paged(`${name}-${zone}`, boxes, isSmall ? ranked(own, notable(own)) : own, (each) => nodeBox(view, each, isSmall), most, MOST_BOXES);
    return element("div", { class: "zone" }, element("h4", {}, `${zoneText(zone)}: ${counted(own.length, "node")}`), boxes, more);
  };
  const pool = ([name, own]) => {
    const byZone = groupBy(own, (each) => each.node.zone);
    const zones = cluster.zones.filter((zone) => byZone.has(zone) || cluster.zones.length <= 4);
    return element("div", { class: "pool" }, (own[0].node.pool || pools.length > 1) && heading(name), element("div", { class: "zones" }, zones.map((zone) => group(name, zone, byZone.get(zone) ?? []))));
  };
  const drawing = element("div", { role: "group", "aria-label": "Nodes" });
  const morePools = paged("pools", drawing, pools, pool, 8, 8);
  oneTabStop(drawing, ".node");
  return [
    quiet(
      "Each box is a node, with the requests of all namespaces. Choose one to filter the page by it. The arrow keys move between them.",
      isSmall && " The marked and the fullest come first.",
      view.filter && " Nodes that do not match the filter are faded.",
      isAfter && " Each replacement is drawn where it is expected, and the scheduler may choose another node.",
    ),
    pictureControls(view, workload, isAfter),
    workload && whereItIs(workload, isAfter),
    drawing,
    morePools,
  ];
}

// A node is found by its own names, and by those of the pods and workloads on it or expected there.
function nodeTermsOf(view) {
  const { cluster } = view;
  const guests = () => [
    ...cluster.workloads.flatMap((row) => row.pods.map((pod) => [pod.node?.name, row, pod.name])),
    ...(cluster.plan?.moves ?? []).map((move) => [move.to, move, move.pod]),
  ];
  return (node) => {
    cluster.podsOn ??= groupBy(guests(), ([name]) => name);
    const pods = (cluster.podsOn.get(node.name) ?? []).map(([, row, pod]) => view.nameTerms(row, [pod]));
    return [view.nodeTerms(node.name), node.state, node.is_spot ? "spot" : "", pods];
  };
}
