// The sections about a cluster that an autoscaler grows and shrinks.

const AUTOSCALERS = { karpenter: "Karpenter", "cluster-autoscaler": "Cluster Autoscaler" };
const moneyText = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const domainText = (row) => `${row.label}=${row.domain}`;

function groups(view) {
  const bounds = (row) => (row.max_nodes == null ? `${numberText(row.min_nodes)} or more` : `${numberText(row.min_nodes)} to ${numberText(row.max_nodes)}`);
  return table(view, "node-groups", {
    rows: ranked(view.cluster.groups, (row) => [!row.can_grow, row.nodes]),
    noun: "group",
    terms: (row) => [row.name, row.autoscaler, row.zones, row.members.map((name) => view.nodeTerms(name))],
    columns: [
      textColumn("Group", (row) => row.name, (row) => [row.name, below(AUTOSCALERS[row.autoscaler] ?? "declared by the policy")]),
      numberColumn("Nodes", (row) => row.nodes),
      { name: "Bounds", show: (row) => [bounds(row), row.limits.map((limit) => below(`within ${limit}`))] },
      { name: "May shrink", show: (row) => (row.can_shrink ? "yes" : "no") },
      proseColumn("Where it can add a node", (row) => (row.can_grow ? row.zones.join(", ") || "In any zone" : alarm(`Nowhere: ${row.note}`))),
    ],
  });
}

function reserve(view) {
  const rows = ranked(view.cluster.reserves, (row) => [row.pods_short, row.pods]);
  const unplaced = sum([...groupBy(rows, (row) => row.label).values()].map(([row]) => row.pending_placeholders));
  return [
    quiet(
      "Placeholders hold room for the pods of a lost domain, in case the cloud has no new nodes. ",
      "This compares totals, so ", code("resettle simulate --no-new-nodes"), " may find more pods short. Only placeholders are taken to yield.",
    ),
    unplaced > 0 && sentence(alarm(`${counted(unplaced, "placeholder")} ${unplaced > 1 ? "have" : "has"} no node, and so ${unplaced > 1 ? "hold" : "holds"} no room.`)),
    table(view, "coverage", {
      rows,
      columns: [
        textColumn("If this is lost", domainText),
        numberColumn("Pods that need room", (row) => row.pods),
        numberColumn("Placeholders elsewhere", (row) => row.placeholders),
        numberColumn("Pods short, at least", (row) => row.pods_short, (row) => alarm(numberText(row.pods_short), row.pods_short > 0)),
      ],
    }),
  ];
}

function heldNodes(view) {
  const rows = ranked(view.own(view.cluster.held), (row) => [row.monthly ?? 0]);
  // A node has a row for each thing that holds it, but costs only once.
  const nodesOf = (some) => [...groupBy(some, (row) => row.node).values()].map(([row]) => row);
  const cost = (nodes) => {
    const unpriced = nodes.filter((row) => row.monthly == null).length;
    if (unpriced === nodes.length) return "";
    return `, at ${moneyText(sum(nodes.map((row) => row.monthly ?? 0)))} a month${unpriced ? ` and ${numberText(unpriced)} with no price` : ""}`;
  };
  const causes = ranked([...groupBy(rows, (row) => row.reason)], ([, same]) => [nodesOf(same).length]);
  const nodes = nodesOf(rows);
  return [
    sentence(element("strong", {}, `An autoscaler would remove ${counted(nodes.length, "node")}${cost(nodes)}, but for what is listed here.`)),
    causes.length > 1 && list(causes.map(([reason, same]) => `${reason}: ${counted(nodesOf(same).length, "node")}${cost(nodesOf(same))}`)),
    table(view, "holds", {
      rows,
      noun: "row",
      terms: (row) => [view.nodeTerms(row.node), row.pod ? view.nameTerms(row, [row.pod]) : [], row.reason, row.message],
      columns: [
        textColumn("Node", (row) => row.node, (row) => [row.node, below(AUTOSCALERS[row.autoscaler])]),
        textColumn("Held by", (row) => (row.pod ? `${row.namespace}/${row.pod}` : row.reason)),
        proseColumn("Why, and what would free it", (row) => row.message, (row) => row.remedy),
      ],
    }),
  ];
}
