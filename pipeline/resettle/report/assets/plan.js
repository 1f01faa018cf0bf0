// The section about a plan. Its moves are those that no veto has removed.

const hasExpired = (plan) => Date.now() >= new Date(plan.expires);

// The plan's own figures are of the namespaces that it was made for, whichever the page shows.
function planScope(plan) {
  if (!plan.namespaces) return "the whole cluster";
  const named = plan.namespaces.filter(Boolean).slice(0, 8);
  const others = plan.namespaces.length - named.length;
  return [named.join(", "), others && counted(others, "other namespace")].filter(Boolean).join(" and ");
}

function plan(view) {
  const { plan } = view.cluster;
  const moves = view.own(plan.moves);
  const blocked = view.own(plan.blocked);
  return [
    planTotals(view, moves, blocked),
    cordonedNodes(view),
    planRisks(view, moves),
    planGains(view),
    movedPods(view, moves),
    keptNodes(view),
    blocked.length > 0 && heading("What the plan leaves"),
    table(view, "blocked", {
      rows: blocked,
      noun: "finding",
      first: 5,
      terms: (row) => [findingTerms(view, row, row.finding), row.reason, row.message],
      columns: [
        workloadColumn(),
        proseColumn("Finding", (row) => row.finding),
        proseColumn("What blocks it, and the remedy", (row) => `${row.reason}: ${row.message}`, (row) => row.remedy),
      ],
    }),
  ];
}

function planTotals(view, moves, blocked) {
  const { plan } = view.cluster;
  const count = (keyOf) => new Set(moves.map(keyOf)).size;
  const surges = moves.filter((move) => move.action === "surge").length;
  const vetoed = sum(plan.vetoed.filter(([name]) => !view.namespace || name === view.namespace).map(([, pods]) => pods));
  const what = moves.length
    ? `The plan moves ${counted(moves.length, "pod")} of ${counted(count(workloadKey), "workload")}${view.where}, in ${counted(count((move) => move.wave), "wave")}.`
    : `The plan moves no pod${view.where}.`;
  const totals = [
    moves.length && `Evictions: ${numberText(moves.length - surges)}.`,
    surges && `Surges, which start the new pod first: ${numberText(surges)}.`,
    vetoed && `Moves vetoed, and left out here: ${numberText(vetoed)}.`,
    plan.vetoed_cordons && `Cordons vetoed: ${numberText(plan.vetoed_cordons)}.`,
    `Findings that it leaves: ${numberText(blocked.length)}${view.where ? "" : ` of ${numberText(plan.findings)}`}.`,
    `It ${hasExpired(plan) ? "expired" : "expires"} at ${timeText(plan.expires)} UTC.`,
  ];
  return [
    sentence(element("strong", {}, what), " ", totals.filter(Boolean).join(" ")),
    plan.namespaces && sentence(`It was made only for ${planScope(plan)}. It neither mends nor counts the findings of other namespaces.`),
    plan.outage && sentence(alarm(`The cluster is in an outage: ${plan.outage}`)),
    plan.until_empty && sentence("It asks approval for the nodes. These moves are a forecast, and others may take their place."),
  ];
}

function cordonedNodes(view) {
  const { cordons, survives, saving, unpriced } = view.cluster.plan;
  if (!cordons.length) return null;
  const emptied = cordons.filter((row) => !row.staying).length;
  const kept = cordons.length - emptied;
  const keeps = ({ staying, volumes }) =>
    [staying > volumes && counted(staying - volumes, "pod"), volumes && counted(volumes, "volume")].filter(Boolean).join(" and ");
  const staying = (row) => {
    const [shown, others] = [row.pods.slice(0, 5), row.staying - Math.min(row.pods.length, 5)];
    return [
      shown.map((pod) => element("div", {}, `${pod.namespace}/${pod.pod}: ${pod.message}`, below(pod.remedy))),
      others > 0 && `${numberText(others)} more, not named here`,
    ];
  };
  return [
    heading("Nodes"),
    sentence(
      kept > 0 && element("strong", { class: "alarm" }, `${counted(kept, "cordoned node")} will not be emptied. `),
      `The plan empties ${numberText(emptied)} of the ${counted(cordons.length, "node")} that it cordons.`,
      saving && ` Deleting the emptied nodes would save ${saving} a month${unpriced ? `, not counting ${counted(unpriced, "node")} with no price` : ""}.`,
      survives.length > 0 && ` Without them, losing any one ${survives.join(" or any one ")} leaves no more pods short of a node than it does today.`,
    ),
    table(view, "cordons", {
      rows: ranked(cordons, (row) => [row.staying]),
      noun: "node",
      terms: (row) => [view.nodeTerms(row.node), row.pods.map((pod) => [view.nameTerms(pod, [pod.pod]), pod.message])],
      columns: [
        textColumn("Node", (row) => row.node),
        textColumn("Cordoned to", (row) => row.purpose),
        { name: "Outcome", rank: (row) => row.staying, show: (row) => (row.staying ? alarm(`keeps ${keeps(row)}`) : "emptied") },
        proseColumn("What keeps it in use", staying),
      ],
    }),
  ];
}

function keptNodes(view) {
  const rows = view.cluster.plan.kept;
  const columns = [textColumn("Node", (row) => row.node), proseColumn("Why", (row) => row.message, (row) => row.remedy)];
  const terms = (row) => [view.nodeTerms(row.node), row.message];
  return rows.length > 0 && [heading("Nodes that stay open"), table(view, "kept", { rows, columns, terms, noun: "node", first: 5 })];
}

const gainText = (gain) => `${gain.what[0].toUpperCase()}${gain.what.slice(1)}: ${numberText(gain.before)} → ${numberText(gain.after)}`;

function planRisks(view, moves) {
  const { plan, unverified } = view.cluster;
  if (plan.is_void) return null;
  const withheld = plan.risks.filter((risk) => !risk).length;
  const risks = [
    ...plan.gains.filter((gain) => gain.after > gain.before).map((gain) => `${gainText(gain)}, in ${planScope(plan)}`),
    ...plan.risks.filter(Boolean),
    ...(withheld ? [`The plan's README.md has ${counted(withheld, "risk")} to the whole cluster, which may name other namespaces.`] : []),
    ...plan.flags.flatMap(([flag, name, meaning]) => {
      const own = moves.filter((move) => move.flags.includes(flag));
      const pods = ` ${counted(own.length, "pod")} (${meaning}): ${listed(distinct(own.map(shortName)), 5)}`;
      return own.length ? [[element("strong", {}, `${name},`), pods]] : [];
    }),
  ];
  const none = unverified.length ? `None was found${view.where}, but the snapshot cannot show everything: see the end of the page.` : `None was found${view.where}.`;
  return [heading("Risks"), element("div", { id: "risks" }, risks.length ? list(risks) : sentence(none))];
}

// The planner worked its figures out for all its moves, so a veto voids them.
function planGains(view) {
  const { plan } = view.cluster;
  const gains = plan.gains.filter((gain) => gain.after < gain.before);
  if (plan.is_whole && !gains.length) return null;
  const voided = plan.is_void
    ? "Nothing, since all of the plan is vetoed."
    : "The plan's own figures do not hold, since part of it is vetoed. The tables and the picture show what is left of it.";
  return [
    heading(`What gets better in ${planScope(plan)}`),
    element("div", { id: "gains" }, plan.is_whole ? list(gains.map(gainText)) : sentence(voided)),
  ];
}

function movedPods(view, moves) {
  const { cluster } = view;
  if (!moves.length) return null;
  const flags = cluster.plan.flags;
  const names = (row) => flags.filter(([flag]) => row.flags.includes(flag)).map(([, name]) => name).join(", ");
  const zones = (row) => {
    const { before, after } = view.workloadOf(row);
    const [from, to] = [before, after].map(({ byZone }) => cluster.zones.map((zone) => byZone.get(zone) ?? 0).join("/"));
    return from === to ? from : `${from} → ${to}`;
  };
  const hasZones = realZones(cluster).length > 1;
  return [
    heading("Moves"),
    quiet(
      "The riskiest come first. Each destination is only the expected one, since the scheduler has the last word.",
      hasZones && ` Pods per zone are the workload's, before and after all its moves, in the order ${cluster.zones.map(zoneText).join(", ")}.`,
    ),
    table(view, "moves", {
      rows: ranked(moves, (row) => flags.map(([flag]) => row.flags.includes(flag))),
      noun: "move",
      terms: (row) => [view.nameTerms(row, [row.pod]), view.nodeTerms(row.from), view.nodeTerms(row.to), row.action, view.messageTerms(row, row.why), names(row)],
      columns: [
        { ...workloadColumn("Workload and pod"), show: (row) => [workloadLink(row), below(row.pod)] },
        textColumn("Action", (row) => row.action),
        textColumn("From", (row) => row.from),
        textColumn("Expected on", (row) => row.to ?? "no node"),
        ...(hasZones ? [{ name: "Pods per zone", show: zones }] : []),
        proseColumn("Why, and its risks", (row) => row.why, names),
      ],
    }),
  ];
}
