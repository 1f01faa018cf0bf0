// The section about a store's history. Figures under different policies cannot be compared.

const NODE_RULES = ["RemovePodsViolatingNodeAffinity", "RemovePodsViolatingNodeTaints"];
const makers = (finding) => (["NeedsNewNode", "NoSuitableNode"].includes(finding) ? NODE_RULES : [finding]);

function trend(view) {
  const { cluster, namespace } = view;
  const policies = cluster.policyOfTime;
  const breaks = new Set([...policies.keys()].filter((index) => index > 0 && policies[index] !== policies[index - 1]));
  const overTime = (rows, combine, isChecked = () => true) => {
    const byTime = groupBy(rows, (row) => row.time);
    return cluster.times.map((time, index) =>
      byTime.has(time) || isChecked(index) ? combine((byTime.get(time) ?? []).map((row) => row.value)) : null,
    );
  };
  const covers = ({ include, exclude }) => !namespace || ((!include.length || include.includes(namespace)) && !exclude.includes(namespace));
  // Some findings are made under every policy, and so are no rule of any.
  const checks = (name) => (index) =>
    !cluster.policies.flat().some(({ rule }) => makers(name).includes(rule)) ||
    cluster.policies[policies[index]].some((each) => makers(name).includes(each.rule) && covers(each));
  const [findings, skews] = [cluster.findingTrend, cluster.skewTrend].map(view.own);
  const byRule = [...groupBy(findings, (row) => row.rule)].map(([name, rows]) => ({
    name,
    color: ruleColor(name),
    values: overTime(rows, sum, checks(name)),
  }));
  const none = { name: "Findings", color: 7, values: overTime([], sum) };
  const skew = { name: "Fullest domain minus emptiest, of the worst constraint", color: 7, values: overTime(skews, largest) };
  const changes = [...breaks].map((index) => `${timeText(cluster.times[index])} UTC`);
  return [
    breaks.size > 0 &&
      sentence(
        element("strong", {}, `The policy changed before the snapshot${breaks.size > 1 ? "s" : ""} of ${listed(changes, 3)}.`),
        " A dashed line marks the change, and a step across it need not be a mend. A rule has a gap where it was not checked.",
        " A report made with ", code("--policy"), " judges every snapshot alike.",
      ),
    element(
      "div",
      { class: "pair" },
      lineChart(`Findings${view.where}`, cluster.times, byRule.length ? byRule : [none], breaks),
      lineChart(`Worst skew${view.where}`, cluster.times, [skew], breaks),
    ),
  ];
}
