// The sections about the cluster as it is. Each turns a view into elements.

const namespaceText = (namespace) => namespace || "(no namespace)";

// What is wrong at this moment. It comes before all else, since it colours every figure below it.
function alarms(view) {
  const { cluster } = view;
  const notReady = cluster.nodes.filter((node) => node.state === "NotReady");
  const dark = ranked(view.own(cluster.workloads).filter(isDown), (row) => [row.importance]);
  const said = (headline, ...rest) => sentence(element("strong", { class: "alarm" }, headline), rest);
  const [short] = ranked(cluster.reserves, (row) => [row.pods_short]);
  const zones = distinct(notReady.map((node) => node.zone)).filter(Boolean);
  return [
    notReady.length > 0 &&
      said(
        `${numberText(notReady.length)} of ${counted(cluster.nodes.length, "node")} ${notReady.length > 1 ? "are" : "is"} NotReady`,
        zones.length ? `, in ${listed(zones, 3)}.` : ".",
        cluster.is_outage && " That is an outage, in which a plan moves no Ready pod.",
      ),
    dark.length > 0 &&
      said(`${counted(dark.length, "workload")}${view.where} ${dark.length > 1 ? "have" : "has"} no Ready pod`, `: ${listed(dark.map(shortName), 5)}.`),
    short?.pods_short > 0 &&
      said("The reserve is too small", `: losing ${domainText(short)} would leave at least ${counted(short.pods_short, "pod")} without room.`),
    cluster.plan && hasExpired(cluster.plan) && said("The plan has expired", ", so it can no longer be applied. Export and plan again."),
  ].filter(Boolean);
}

function tiles(view) {
  const { cluster, own } = view;
  const tile = (name, value, isAlarm = false) =>
    element("div", {}, element("dt", {}, name), element("dd", { class: isAlarm && value ? "alarm" : "" }, numberText(value)));
  const total = (rows, valueOf) => sum(own(rows).map(valueOf));
  return [
    tile("Single points of failure", own(cluster.singlePoints).length, true),
    tile("Findings", total(cluster.counts, (row) => row.findings)),
    tile("Of hard rules", total(cluster.counts, (row) => row.hard_findings), true),
    tile("Pods of workloads", total(cluster.workloads, (row) => row.pods.length)),
    tile("Pods with no node", total(cluster.pending, (row) => row.pods.length), true),
    tile(view.where ? "Nodes of the cluster" : "Nodes", cluster.nodes.length),
  ];
}

function pending(view) {
  const waits = new Map(view.cluster.waits.map((row) => [workloadKey(row), row]));
  const awaited = (row) => waits.has(workloadKey(row)) && waitText(waits.get(workloadKey(row)));
  return table(view, "waiting", {
    rows: view.own(view.cluster.pending),
    noun: "row",
    first: 5,
    terms: (row) => [view.nameTerms(row, row.pods), row.message, "Pending"],
    columns: [
      workloadColumn(),
      numberColumn("Pending", (row) => row.pods.length),
      proseColumn("Pods", (row) => listed(row.pods, 5)),
      proseColumn("Why", (row) => row.message, awaited),
    ],
  });
}

// A finding about a whole workload touches each of its pods and their nodes.
const findingTerms = (view, row, message) => [
  row.pod ? view.nameTerms(row, [row.pod]) : view.workloadTerms(row),
  view.nodeTerms(row.node),
  view.messageTerms(row, message),
];

function namespaces(view) {
  const counts = view.own(view.cluster.counts);
  const totals = [...groupBy(counts, (row) => row.namespace)].map(([namespace, rules]) => {
    const [total, hard] = ["findings", "hard_findings"].map((name) => sum(rules.map((row) => row[name])));
    return { namespace, rules, total, hard };
  });
  const most = largest(totals.map((row) => row.total));
  const part = ({ rule, findings }) => ({ share: findings / most, color: ruleColor(rule), title: `${rule}: ${findings}` });
  return [
    legend(distinct(counts.map((row) => row.rule)).map((name) => ({ name, color: ruleColor(name) }))),
    table(view, "namespaces", {
      rows: ranked(totals, (row) => [row.hard, row.total]),
      columns: [
        textColumn("Namespace", (row) => namespaceText(row.namespace)),
        numberColumn("Findings", (row) => row.total),
        numberColumn("Hard", (row) => row.hard),
        { name: "By rule", kind: "wide", show: (row) => bar(row.rules.map(part)) },
      ],
    }),
  ];
}

function findings(view) {
  const { cluster } = view;
  const rows = view.own(cluster.findings);
  const total = sum(view.own(cluster.counts).map((row) => row.findings));
  const rules = quiet(`The policy checks: ${cluster.rules.map((row) => row.rule).join(", ") || "no rule"}.`);
  if (!total) return [sentence(`The policy finds nothing${view.where}.`), rules];
  return [
    rules,
    namespaces(view),
    rows.length < total && sentence(`This page holds ${numberText(rows.length)} of the ${numberText(total)} findings, and the filter sees only those. resettle check lists all.`),
    table(view, "found", {
      rows,
      noun: "finding",
      terms: (row) => [findingTerms(view, row, row.message), row.rule],
      columns: [
        { ...workloadColumn("Workload and pod"), show: (row) => [workloadLink(row), below(row.pod)] },
        textColumn("Node", (row) => row.node),
        proseColumn("Finding", (row) => row.message, (row) => `${row.rule}${row.is_hard ? ", a hard rule" : ""}`),
      ],
    }),
  ];
}

function nodes(view) {
  const rows = ranked(view.cluster.nodes, (row) => [row.state === "NotReady", Math.max(row.cpu, row.memory)]);
  const gauge = (name, key, color) => ({
    name,
    rank: (row) => row[key] ?? 0,
    show: (row) =>
      element("div", { class: "gauge" }, element("span", { class: "number" }, percentText(row[key])), bar([{ share: row[key] / 100, color }])),
  });
  return [
    quiet("Requests of all namespaces, as a share of what is allocatable. NotReady nodes come first, and then the fullest."),
    element(
      "div",
      { class: "pair" },
      histogram("Nodes by CPU requested", rows.map((row) => row.cpu), 0),
      histogram("Nodes by memory requested", rows.map((row) => row.memory), 2),
    ),
    table(view, "utilization", {
      rows,
      noun: "node",
      terms: nodeTermsOf(view),
      columns: [
        textColumn("Node", (row) => row.name, (row) => [row.name, row.state && alarm(` ${row.state}`)]),
        textColumn("Zone", (row) => zoneText(row.zone)),
        numberColumn("Pods", (row) => row.pods),
        gauge("CPU", "cpu", 0),
        gauge("Memory", "memory", 2),
      ],
    }),
  ];
}

const unverified = (view) => list(view.cluster.unverified.map((row) => row.message));
