// Calls over time by outcome, as stacked bars, and as a table for those who cannot see them.

import { counted, el } from "../text.js";
import { table, TONES } from "./parts.js";

const HOUR = 3_600_000;
const OUTCOMES = { good: "Ok", barred: "Denied", bad: "Failed", none: "Expired or cancelled", open: "Open" };
const CLOCK = { hour: "numeric", minute: "2-digit" };

// `start` gives the start of the bar that is `back` bars before the one that holds `date`.
const SCALES = [
  {
    name: "the last 6 hours", bars: 24, format: CLOCK,
    start: (date, back) => new Date((Math.floor(date / (HOUR / 4)) - back) * (HOUR / 4)),
  },
  {
    name: "the last 48 hours", bars: 48, format: { weekday: "short", ...CLOCK },
    start: (date, back) => new Date(date - (date.getMinutes() * 60_000 + (date % 60_000)) - back * HOUR),
  },
  {
    name: "the last 30 days", bars: 30, format: { month: "short", day: "numeric" },
    start: (date, back) => new Date(date.getFullYear(), date.getMonth(), date.getDate() - back),
  },
];

function binned({ now, tallies }) {
  const [end, first] = [new Date(now), new Date(tallies[0]?.start ?? now)];
  const scale = SCALES.find(({ start, bars }) => start(end, bars - 1) <= first) ?? SCALES.at(-1);
  const bars = Array.from({ length: scale.bars }, (_, n) => {
    const start = scale.start(end, scale.bars - 1 - n);
    return { start, label: start.toLocaleString([], scale.format), total: 0, counts: {} };
  });
  for (const { start, status, count } of tallies) {
    const bar = bars.findLast((one) => one.start <= new Date(start));
    if (!bar) continue;
    const tone = TONES[status] ?? "none";
    bar.counts[tone] = (bar.counts[tone] ?? 0) + count;
    bar.total += count;
  }
  return { period: tallies.length ? scale.name : SCALES.at(-1).name, bars };
}

function drawn({ label, counts }, most) {
  const tones = Object.keys(OUTCOMES).filter((tone) => counts[tone]);
  const title = [label, ...tones.map((tone) => `${OUTCOMES[tone]}: ${counts[tone].toLocaleString()}`)].join("\n");
  const piece = (tone) => {
    const made = el("span", { className: `swatch tone-${tone}` });
    made.style.height = `${(100 * counts[tone]) / most}%`;
    return made;
  };
  return el("div", { title }, ...tones.map(piece));
}

export function chart(reply) {
  const { period, bars } = binned(reply);
  const sum = (count) => bars.reduce((total, bar) => total + (count(bar) ?? 0), 0);
  const totals = Object.keys(OUTCOMES).map((tone) => [tone, sum((bar) => bar.counts[tone])]).filter(([, n]) => n);
  const title = `${counted(sum((bar) => bar.total), "call")} in ${period}`;
  const most = Math.max(...bars.map((bar) => bar.total));
  const key = ([tone, n]) => el("li", {}, el("span", { className: `swatch tone-${tone}` }), `${OUTCOMES[tone]} ${n.toLocaleString()}`);
  const columns = totals.map(([tone]) => [OUTCOMES[tone], (bar) => (bar.counts[tone] ?? 0).toLocaleString()]);
  const busy = bars.filter((bar) => bar.total);
  const peak = most ? `, at most ${most.toLocaleString()} in one bar` : "";
  const axis = most ? [bars[0].label, bars[bars.length / 2].label, "now"] : [];
  return el(
    "figure",
    { className: "chart" },
    el("figcaption", {}, el("strong", {}, title), most > 0 && el("ul", {}, ...totals.map(key))),
    el(
      "div",
      { className: "plot", role: "img", "aria-label": `Bar chart of ${title}${peak}` },
      el("span", { className: "peak" }, most > 0 && most.toLocaleString()),
      el("div", { className: "bars" }, ...bars.map((bar) => drawn(bar, most))),
      el("div", { className: "axis" }, ...axis.map((text) => el("span", {}, text))),
    ),
    most > 0 && el("div", { className: "unseen" }, table("The chart's numbers", { Start: (bar) => bar.label, ...Object.fromEntries(columns) }, busy)),
  );
}
