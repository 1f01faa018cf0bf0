// The sections about what one failure would take.

const waitText = (row) => row.waits_for_node > 0 && `${counted(row.waits_for_node, "pod")} can get a new node of ${row.node_group}.`;
const realZones = (cluster) => cluster.zones.filter(Boolean);
const placeText = (row) => `${row.scope} ${row.domain}`;

function singlePoints(view) {
  const { cluster } = view;
  const all = view.own(cluster.singlePoints);
  const sharing = tally(all.map(placeText));
  const rows = ranked(all, (row) => [row.scope === "node", view.workloadOf(row).is_critical, sharing.get(placeText(row)), row.pods]);
  const headline = (scope, place) => {
    const same = rows.filter((row) => row.scope === scope);
    if (!same.length) return null;
    const [[domain, held]] = ranked([...tally(same.map((row) => row.domain))], ([, count]) => [count]);
    const subject = `${counted(same.length, "workload")}${view.where} ${same.length > 1 ? "have" : "has"}`;
    return sentence(
      element("strong", { class: "alarm" }, `${subject} every replica ${place}.`),
      held > 1 && ` The ${scope} ${domain} holds ${held === same.length ? "all" : numberText(held)} of them.`,
    );
  };
  const afterPlan = (row) => {
    const { before, after } = view.workloadOf(row);
    if (before === after) return alarm("no pod moves");
    const zones = [...after.byZone.keys()].filter(Boolean).length;
    const spread = counted(after.byNode.size, "node") + (zones ? ` in ${counted(zones, "zone")}` : "");
    return alarm(`on ${spread}`, (row.scope === "node" ? after.byNode.size : zones) < 2);
  };
  const lone = view.own(cluster.workloads).filter((row) => row.pods.length === 1 && isService(row)).length;
  return [
    headline("node", "on one node"),
    headline("zone", "in one zone, on several nodes"),
    !rows.length && sentence(`No replicated workload${view.where} is gathered on one node or in one zone while another would suit it.`),
    table(view, "gathered", {
      rows,
      noun: "workload",
      terms: (row) => view.workloadTerms(row),
      columns: [
        workloadColumn(),
        numberColumn("Pods", (row) => row.pods),
        textColumn("All on", placeText),
        textColumn("The policy", (row) => (row.is_covered ? "asks to spread it" : "has no rule for it") + (row.has_claims ? "; its disks may hold it" : "")),
        ...(cluster.plan ? [{ name: "Expected after the plan", show: afterPlan }] : []),
      ],
    }),
    !cluster.spreads_replicas && rows.some((row) => !row.is_covered) && quiet("The policy ", code("recommended"), " has rules that spread replicas over nodes and zones."),
    quiet(`This leaves out workloads that no other node suits${lone ? `, and the ${numberText(lone)} with a single pod` : ""}. They are under Workloads.`),
  ];
}

function losses(view) {
  const { cluster } = view;
  const zones = realZones(cluster);
  const unzoned = cluster.nodes.filter((node) => !node.zone).length;
  if (!zones.length) return sentence("No node has a zone label, so this page cannot tell what the loss of a zone would take.");
  const unknown = unzoned > 0 && sentence(`${counted(unzoned, "node")} without a zone label ${unzoned > 1 ? "are" : "is"} counted in no zone.`);
  if (zones.length === 1) {
    const nodes = unzoned ? "Every node that has a zone label" : "Every node";
    return [sentence(alarm(`${nodes} is in the zone ${zones[0]}, so its loss takes all of them, with all their pods.`)), unknown];
  }
  if (!cluster.losses) return sentence("This page was made with --no-simulate, so the loss of a zone was not played out.");

  const rows = ranked(view.own(cluster.losses.impacts), (row) => harm(row, view.workloadOf(row)));
  const total = (table, zoneColumn, name) => (row) => sum(table.filter((each) => each[zoneColumn] === row.zone).map((each) => each[name]));
  const [dark, staysDark, missing, atRisk] = ["goes_dark", "stays_dark", "missing", "at_risk"].map((name) => total(rows, "failure", name));
  const lost = total(view.own(cluster.losses.lost), "zone", "pods");
  const [waiting, stranded] = [total(rows, "failure", "waits_for_node"), total(view.own(cluster.losses.stranded), "zone", "pods")];
  const needsNodes = rows.some((row) => row.waits_for_node);
  const isShort = rows.some((row) => row.at_risk);
  const down = view.own(cluster.workloads).filter(isDown);
  const warning = (name, count) => numberColumn(name, count, (row) => alarm(numberText(count(row)), count(row) > 0));
  return [
    quiet(
      `Played out on the model of the scheduler, from the cluster as it is${cluster.plan ? " before the plan" : ""}. `,
      "A workload goes dark when it has no Ready pod. The worst come first.",
      view.where && ` Pods and workloads are those${view.where}.`,
    ),
    unknown,
    down.length > 0 && sentence(alarm(`Dark even now, and not counted below: ${listed(down.map(shortName), 5)}.`)),
    table(view, "zones", {
      rows: ranked(cluster.losses.zones, (row) => [staysDark(row), dark(row), missing(row), lost(row)]),
      columns: [
        textColumn("Zone", (row) => row.zone),
        numberColumn("Nodes", (row) => row.nodes),
        numberColumn("Pods lost", lost),
        warning("Workloads that go dark", dark),
        warning("That stay dark", staysDark),
        numberColumn("Pods that do not come back", missing),
        ...(needsNodes ? [numberColumn("Pods that wait for a node", waiting), warning("Not back with no new nodes", stranded)] : []),
        ...(isShort ? [numberColumn("Pods at risk", atRisk)] : []),
      ],
    }),
    needsNodes && sentence("Some pods come back only on nodes that an autoscaler adds. When a zone fails, the cloud often has none to give. ", code("resettle advise --reserve zone"), " works out the room to keep."),
    isShort && sentence("Room would run out, and the order in which pods arrive decides which of those at risk get a node. The counts are of one such order."),
    !rows.length && sentence(`Whichever zone is lost, no workload${view.where} loses its last Ready pod or breaks its budget, and each gets its pods back.`),
    table(view, "impacts", {
      rows,
      noun: "row",
      terms: (row) => [
        view.workloadTerms(row, view.workloadOf(row).pods.filter((pod) => pod.node?.zone === row.failure)),
        [row.failure, row.verdict, row.why, row.node_group],
      ],
      columns: [
        workloadColumn(),
        textColumn("Zone", (row) => row.failure),
        textColumn("Outcome", (row) => row.verdict, (row) => alarm(row.verdict, row.goes_dark)),
        numberColumn("Ready left", (row) => row.ready_left, (row) => `${row.ready_left} of ${row.ready}`),
        numberColumn("Not back", (row) => row.missing),
        proseColumn("Why, and what would mend it", (row) => [row.why, below(waitText(row))], (row) => row.remedy),
      ],
    }),
  ];
}

const harm = (row, workload) => [
  row.verdict === "stays dark",
  row.verdict === "may stay dark",
  row.verdict === "dark until deletion",
  row.goes_dark ? workload.importance : 0,
  row.missing,
  row.at_risk,
  workload.is_critical,
  row.ready - row.ready_left,
];
const isService = (row) => !/^(DaemonSet|Job|CronJob)\//.test(row.workload);
const isDown = (row) => isService(row) && !row.ready;

function workloads(view) {
  const { cluster } = view;
  const hasZones = realZones(cluster).length > 1;
  const share = (row, most) => (isService(row) && row.before.pods > 1 ? row.before[most] / row.before.pods : 0);
  const rows = ranked(view.own(cluster.workloads), (row) => [
    isDown(row),
    share(row, "mostOnNode") === 1,
    hasZones && share(row, "mostInZone") === 1,
    isService(row) && row.before.pods === 1,
    share(row, hasZones ? "mostInZone" : "mostOnNode"),
    row.is_critical,
    row.pods.length,
  ]);
  if (!rows.length) return sentence(`There are no workloads${view.where}.`);
  const wanted = (row) => row.wanted ?? row.pods.length;
  const takes = (name, most) =>
    numberColumn(name, (row) => row.before[most] / (row.before.pods || 1), (row) =>
      row.before.pods ? alarm(`${numberText(row.before[most])} of ${numberText(row.before.pods)}`, share(row, most) === 1) : "no pod has a node",
    );
  const inZone = (zone) => {
    const pods = (row) => row.before.byZone.get(zone) ?? 0;
    return { ...numberColumn(zoneText(zone), pods), kind: "heat", share: (row) => pods(row) / (row.before.pods || 1) };
  };
  return [
    quiet("First come those with no Ready pod, and then those of which one failure would take the most."),
    table(view, "placed", {
      rows,
      noun: "workload",
      first: 15,
      terms: (row) => view.workloadTerms(row),
      columns: [
        workloadColumn(),
        numberColumn("Ready", (row) => row.ready, (row) => alarm(`${numberText(row.ready)} of ${numberText(wanted(row))}`, isService(row) && row.ready < wanted(row))),
        ...(hasZones ? cluster.zones.map(inZone) : []),
        takes("One node takes", "mostOnNode"),
        ...(hasZones ? [takes("One zone takes", "mostInZone")] : []),
      ],
    }),
  ];
}
