// One cluster's data, and the view of it that the address asks for.

const workloadKey = (row) => `${row.namespace}/${row.workload}`;
const shortName = (row) => (row.workload ? `${row.namespace}/${row.workload.replace(/^[^/]*\//, "")}` : "");
const findingKey = (row, message) => `${workloadKey(row)}\n${message}`;
const zoneText = (zone) => zone || "(no zone)";
const named = ([columns, ...rows]) => rows.map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])));
const namedEach = (tables) => Object.fromEntries(Object.entries(tables).map(([name, rows]) => [name, named(rows)]));
const tally = (values) => new Map([...groupBy(values, (value) => value)].map(([value, same]) => [value, same.length]));

// How a workload's pods lie, from the node of each.
function placement(nodes) {
  const byNode = tally(nodes);
  const byZone = tally(nodes.map((node) => node.zone));
  const inZones = [...byZone].filter(([zone]) => zone).map(([, pods]) => pods);
  return { pods: nodes.length, byNode, byZone, mostOnNode: largest([...byNode.values()]), mostInZone: largest(inZones) };
}

function prepare(raw) {
  const cluster = { ...raw, ...namedEach(raw.tables), losses: raw.losses && namedEach(raw.losses) };
  const column = (name, ...tables) => tables.flatMap((each) => cluster[each].map((row) => row[name]));
  cluster.times = column("time", "times");
  cluster.zones = distinct(column("zone", "nodes"));
  cluster.namespaces = distinct(column("namespace", "workloads", "pending", "findingTrend")).filter(Boolean);
  cluster.hard = new Set(cluster.findings.filter((row) => row.is_hard).map((row) => findingKey(row, row.message)));
  cluster.nodeNamed = new Map(cluster.nodes.map((node) => [node.name, node]));
  cluster.workloadOf = new Map(cluster.workloads.map((row) => [workloadKey(row), row]));
  const movesOf = groupBy(raw.plan?.moves ?? [], workloadKey);
  for (const row of cluster.workloads) {
    row.pods = row.pods.map(([name, node, isReady]) => ({ name, node: cluster.nodes[node], isReady }));
    row.ready = row.pods.filter((pod) => pod.isReady).length;
    const nodesOf = (pods) => pods.map((pod) => pod.node).filter(Boolean);
    row.before = row.after = placement(nodesOf(row.pods));
    const moves = movesOf.get(workloadKey(row));
    if (!moves) continue;
    const leaving = new Set(moves.map((move) => move.pod));
    const arriving = moves.map((move) => ({ node: cluster.nodeNamed.get(move.to) }));
    row.after = placement(nodesOf([...row.pods.filter((pod) => !leaving.has(pod.name)), ...arriving]));
  }
  const wholeNames = [...cluster.nodes, ...cluster.workloads.flatMap((row) => row.pods)].map(({ name }) => name);
  const others = [...cluster.zones, ...cluster.namespaces, ...cluster.workloads.map(shortName), "hard"];
  cluster.wholeNames = new Set([...wholeNames, ...others].map((name) => name.toLowerCase()));
  return cluster;
}

const NO_WORKLOAD = { pods: [], importance: 0, is_critical: false, before: placement([]), after: placement([]) };
const searchTexts = new WeakMap();

// A whole name finds only itself, and so does a number that a name holds: team-1 is not team-10.
function patternOf(word, wholeNames) {
  const literal = word.replace(/\W/g, "\\$&");
  if (wholeNames.has(word)) return new RegExp(`\n${literal}\n`);
  const wholeNumber = new RegExp(`${literal}(?!\\d)`);
  return /\d$/.test(word) && [...wholeNames].some((name) => wholeNumber.test(name)) ? wholeNumber : new RegExp(literal);
}

// A namespace narrows the figures, which then say so. The filter only hides rows of tables.
function viewOf(cluster, namespace, filter) {
  const wanted = filter.toLowerCase().split(/\s+/).filter(Boolean).map((word) => patternOf(word, cluster.wholeNames));
  const workloadOf = (row) => cluster.workloadOf.get(workloadKey(row)) ?? NO_WORKLOAD;
  const nodeTerms = (node) => (node ? [node.name, node.zone, node.pool] : []);
  const podNames = (row, name) => [name, `${row.namespace}/${name}`];
  const names = (row) => [row.namespace, shortName(row), workloadKey(row)];
  return {
    cluster,
    namespace,
    filter,
    where: namespace ? ` in ${namespace}` : report.namespaces ? " in the namespaces of this page" : "",
    own: (rows) => rows.filter((row) => !namespace || row.namespace === namespace),
    workloadOf,
    nodeTerms: (name) => [name, nodeTerms(cluster.nodeNamed.get(name))],
    nameTerms: (row, pods) => [names(row), pods.map((name) => name && podNames(row, name))],
    messageTerms: (row, message) => [message, cluster.hard.has(findingKey(row, message)) ? ["hard", "rule"] : []],
    workloadTerms: (row, pods = workloadOf(row).pods) => [names(row), pods.map((pod) => [podNames(row, pod.name), nodeTerms(pod.node)])],
    matches(row, terms) {
      if (!wanted.length) return true;
      if (!searchTexts.has(row)) searchTexts.set(row, `\n${[terms(row)].flat(Infinity).join("\n")}\n`.toLowerCase());
      return wanted.every((pattern) => pattern.test(searchTexts.get(row)));
    },
  };
}
