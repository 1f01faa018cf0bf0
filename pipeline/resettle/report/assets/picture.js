// The picture of the cluster: a box for each node, by zone and pool.

const MOST_NAMED_NODES = 120; // more are drawn small, with the name in a tooltip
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

function nodeBox({ node, state, pods, cpu, memory, held, isMatch }, isSmall) {
  const podsText = pods === node.pods ? counted(pods, "pod") : `${node.pods} → ${counted(pods, "pod")}`;
  const facts = [node.name, state, podsText, `CPU ${percentText(cpu)}`, `memory ${percentText(memory)}`, held && `${held} of the workload`];
  const title = facts.filter(Boolean).join(", ");
  const classes = ["node", state && "closed", held && "holds", !isMatch && "faded"].filter(Boolean).join(" ");
  const style = { "--cpu": `${cpu ?? 0}%`, "--memory": `${memory ?? 0}%` };
  const content = isSmall
    ? held > 0 && `${held}`
    : [element("span", { class: "name" }, node.name), held > 0 && element("b", {}, `${held}`), element("small", {}, podsText, state && [", ", alarm(state)])];
  const filter = () => choose({ filter: chosen("filter") === node.name ? "" : node.name });
  return button(content, filter, { class: classes, title, "aria-label": title, style });
}

function pictureControls(view, workload, isAfter) {
  const offered = view.own(view.cluster.workloads).filter((row) => view.matches(row, view.workloadTerms));
  const shown = new Set([workload, ...offered.slice(0, MOST_OPTIONS)].filter(Boolean));
  const option = (row) => new Option(`${shortName(row)} (${row.workload.split("/")[0]})`, workloadKey(row), false, row === workload);
  const rest = offered.length > MOST_OPTIONS && element("option", { disabled: "" }, "Use the filter to find others");
  const change = ({ target }) => {
    choose({ workload: target.value });
    byId("workload").focus();
  };
  const select = element("select", { id: "workload", change }, new Option("None", ""), [...shown].map(option), rest);
  const moment = (text, value) => {
    const click = () => {
      choose({ when: value });
      byId("picture").querySelector("[aria-pressed=true]").focus();
    };
    return button(text, click, { "aria-pressed": isAfter === Boolean(value) });
  };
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
  const isAfter = Boolean(cluster.plan) && chosen("when") === "after";
  const workload = cluster.workloadOf.get(chosen("workload"));
  const held = workload?.[isAfter ? "after" : "before"].byNode;
  const terms = nodeTermsOf(view);
  const states = nodeStates(cluster, isAfter).map((each) => ({ ...each, held: held?.get(each.node) ?? 0, isMatch: view.matches(each.node, terms) }));
  const isSmall = states.length > MOST_NAMED_NODES;
  const poolText = ({ node }) => [node.pool, node.is_spot && node.pool !== "spot" && "spot"].filter(Boolean).join(", ") || "no pool label";
  const notable = (each) => [each.held > 0, each.isMatch, Boolean(each.state), Math.max(each.cpu, each.memory)];
  const byName = [...groupBy(states, poolText)].sort(([a], [b]) => a.localeCompare(b));
  const pools = byName.length > 8 ? ranked(byName, ([, own]) => [own.some((each) => each.held), own.some((each) => each.isMatch)]) : byName;
  const most = isSmall ? Math.ceil(MOST_BOXES / Math.min(pools.length, 8) / cluster.zones.length) : MOST_NAMED_NODES;
  const group = (zone, own) => {
    const boxes = element("div", { class: isSmall ? "boxes small" : "boxes" });
    const more = paged(boxes, isSmall ? ranked(own, notable) : own, (each) => nodeBox(each, isSmall), most, MOST_BOXES);
    return element("div", { class: "zone" }, element("h4", {}, `${zoneText(zone)}: ${counted(own.length, "node")}`), boxes, more);
  };
  const pool = ([name, own]) => {
    const byZone = groupBy(own, (each) => each.node.zone);
    const zones = cluster.zones.filter((zone) => byZone.has(zone) || cluster.zones.length <= 4);
    return element("div", { class: "pool" }, (own[0].node.pool || pools.length > 1) && heading(name), element("div", { class: "zones" }, zones.map((zone) => group(zone, byZone.get(zone) ?? []))));
  };
  const drawing = element("div");
  return [
    quiet(
      "Each box is a node, with the requests of all namespaces. Click one to filter the page by it.",
      isSmall && " The marked and the fullest come first.",
      view.filter && " Nodes that do not match the filter are faded.",
      isAfter && " Each replacement is drawn where it is expected, and the scheduler may choose another node.",
    ),
    pictureControls(view, workload, isAfter),
    workload && whereItIs(workload, isAfter),
    drawing,
    paged(drawing, pools, pool, 8, 8),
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
