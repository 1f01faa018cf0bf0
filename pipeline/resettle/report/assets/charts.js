// Small SVG charts. A series is { name, color, values }.

const PLOT = { width: 560, height: 170, left: 44, right: 12, top: 18, bottom: 22 };
const PLOT_WIDTH = PLOT.width - PLOT.left - PLOT.right;
const BASELINE = PLOT.height - PLOT.bottom;

// A rule's colour follows from its name alone, so it is the same for every cluster and page.
const COMMON_RULES = [
  "RemovePodsViolatingTopologySpreadConstraint",
  "RemoveDuplicates",
  "RemovePodsViolatingNodeAffinity",
  "RemovePodsViolatingInterPodAntiAffinity",
  "RemovePodsViolatingNodeTaints",
  "RemovePodsViolatingInterPodAffinity",
  "TopologySpreadConstraint",
];

function ruleColor(rule) {
  if (COMMON_RULES.includes(rule)) return COMMON_RULES.indexOf(rule);
  const hash = [...rule].reduce((total, letter) => (total * 31 + letter.codePointAt(0)) % 1080, 0);
  return `oklch(${[0.52, 0.66, 0.78][hash % 3]} 0.12 ${Math.floor(hash / 3)})`;
}

function legend(series) {
  const item = ({ name, color }) => element("li", {}, element("span", { style: colorOf(color) }), name);
  return element("ul", { class: "legend" }, series.map(item));
}

// Grid lines at whole, round values from 0 to at least `most`.
function valueAxis(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each * 4 >= most);
  const steps = Math.max(Math.ceil(most / step), 1);
  const y = (value) => BASELINE - (value / (step * steps)) * (BASELINE - PLOT.top);
  const marks = Array.from({ length: steps + 1 }, (_, index) => index * step).flatMap((value) => [
    element("line", { x1: PLOT.left, x2: PLOT.left + PLOT_WIDTH, y1: y(value), y2: y(value) }),
    element("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, numberText(value)),
  ]);
  return { y, marks };
}

const axisLabel = (x, anchor, text) =>
  element("text", { x, y: PLOT.height - 6, "text-anchor": anchor }, text);

function figure(caption, marks, ...below) {
  const viewBox = `0 0 ${PLOT.width} ${PLOT.height}`;
  const chart = element("svg", { viewBox, role: "img", "aria-label": caption }, marks);
  return element("figure", {}, element("figcaption", {}, caption), chart, ...below);
}

// A value of null was not measured. No line joins a point in `breaks` to the one before it.
// A tap, the pointer or the slider chooses the time whose values the legend gives.
function lineChart(caption, times, series, breaks) {
  const { y, marks } = valueAxis(largest(series.map((each) => largest(each.values))));
  const xs = times.map((time) => PLOT.left + ((time - times[0]) / (times.at(-1) - times[0] || 1)) * PLOT_WIDTH);
  const halfway = (index, step) => (xs[index] + (xs[index + step] ?? xs[index])) / 2;
  const upright = (x, kind) => element("line", { class: kind, x1: x, x2: x, y1: PLOT.top, y2: BASELINE });
  const lines = series.map(({ color, values }) => {
    const step = (value, index) => {
      if (value === null) return "";
      const point = `${xs[index].toFixed(1)},${y(value).toFixed(1)}`;
      return values[index - 1] == null || breaks.has(index) ? `M${point}m-2,0h4` : `L${point}`;
    };
    return element("path", { d: values.map(step).join(""), style: colorOf(color) });
  });
  const facts = (index) =>
    series.map(({ name, color, values }) => ({ color, name: `${name}: ${values[index] === null ? "not checked" : numberText(values[index])}` }));
  const moment = (index) => `${timeText(times[index])} UTC${breaks.has(index) ? ", under a changed policy" : ""}`;
  const [cursor, readout] = [upright(0, "cursor"), element("output")];
  const read = (index) => {
    slider.value = index;
    slider.setAttribute("aria-valuetext", moment(index));
    cursor.setAttribute("transform", `translate(${xs[index]})`);
    readout.replaceChildren(quiet(moment(index)), legend(facts(index)));
  };
  const input = () => read(slider.valueAsNumber);
  const slider = element("input", { type: "range", min: 0, max: times.length - 1, "aria-label": `Time of “${caption}”`, input });
  const probes = times.map((_, index) => {
    const [from, to, point] = [halfway(index, -1), halfway(index, 1), () => read(index)];
    const area = { class: "probe", x: from, width: to - from, y: PLOT.top, height: BASELINE - PLOT.top };
    const title = [moment(index), ...facts(index).map(({ name }) => name)].join("\n");
    return element("rect", { ...area, pointermove: point, pointerdown: point }, element("title", {}, title));
  });
  const changes = [...breaks].map((index) => upright(halfway(index, -1), "change"));
  const labels = [axisLabel(xs[0], "start", timeText(times[0])), axisLabel(xs.at(-1), "end", timeText(times.at(-1)))];
  read(times.length - 1);
  return figure(caption, [...marks, ...labels, ...changes, cursor, ...lines, ...probes], slider, readout);
}

// Ten bins of percentages. The last also holds what is over 100.
function histogram(caption, percents, color) {
  const bins = Array(10).fill(0);
  for (const percent of percents) if (percent != null) bins[Math.min(Math.floor(percent / 10), 9)] += 1;
  const { y, marks } = valueAxis(largest(bins));
  const x = (index) => PLOT.left + (index * PLOT_WIDTH) / 10;
  const bars = bins.map((count, index) => {
    const box = { x: x(index) + 1, width: PLOT_WIDTH / 10 - 2, y: y(count), height: BASELINE - y(count) };
    const range = index < 9 ? `${index * 10} to ${index * 10 + 10}%` : "90% and over";
    return [
      element("rect", { ...box, style: colorOf(color) }, element("title", {}, `${range}: ${count}`)),
      count > 0 && element("text", { x: x(index + 0.5), y: y(count) - 4, "text-anchor": "middle" }, numberText(count)),
    ];
  });
  const labels = [0, 2, 4, 6, 8, 10].map((index) => axisLabel(x(index), index < 10 ? "middle" : "end", `${index * 10}%`));
  return figure(caption, [...marks, ...bars, ...labels]);
}

// Parts are { share (0 to 1), color, title }.
function bar(parts) {
  const piece = ({ share, color, title = "" }) =>
    element("span", { title, style: { width: `${Math.min(share, 1) * 100}%`, ...colorOf(color) } });
  return element("div", { class: "bar" }, parts.filter((part) => part.share > 0).map(piece));
}
