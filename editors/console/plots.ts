import { h, svg } from "../shared/dom";
import type { Sample } from "./metrics";

export const slots = 45;

type Counter = Exclude<keyof Sample, "memory">;

/** Each plot is one counter's growth over another's. */
const plots: { title: string; of: Counter; per: Counter; show(value: number): string }[] = [
  { title: "Requests", of: "requests", per: "time", show: (value) => `${round(value * 1000)}/s` },
  { title: "Mean latency", of: "seconds", per: "timed", show: (value) => `${round(value * 1000)} ms` },
  { title: "Cache hits", of: "hits", per: "lookups", show: (value) => `${Math.round(value * 100)}%` },
];

const round = (value: number) => (value >= 10 ? Math.round(value) : Number(value.toPrecision(2))).toLocaleString();

export function plotsOf(samples: Sample[]): HTMLElement[] {
  const last = samples.at(-1);
  if (!last) return [];
  return plots.map((plot) => {
    const { title, of, per } = plot;
    const values = samples.slice(1).map((now, i) => {
      const before = samples[i] ?? now;
      return (now[of] - before[of]) / (now[per] - before[per]) || 0;
    });
    const total = per === "time" ? last.requests.toLocaleString() : last[per] ? plot.show(last[of] / last[per]) : "–";
    const errors = per === "time" && last.errors > 0 && h("span", "fault", `${last.errors.toLocaleString()} failed`);
    const peak = Math.max(...values, 0);
    const scale = peak > 0 ? `recent peak ${plot.show(peak)}` : "quiet";
    return h(
      "figure",
      "plot",
      h("figcaption", "detail", h("span", "", title), h("span", "", scale)),
      h("div", "figures", h("strong", "", total), errors),
      bars(values, peak, `${title} while this page has been open: ${scale}`),
    );
  });
}

function bars(values: number[], peak: number, label: string): SVGElement {
  const rects = Array.from({ length: slots }, (_, i) => {
    const value = values[values.length - slots + i] ?? 0;
    const height = value > 0 ? 2 + (38 * value) / peak : 1.5;
    const box = { x: String(i * 4), y: String(40 - height), width: "3", height: String(height) };
    return svg("rect", { ...box, class: value > 0 ? "value" : "" });
  });
  const viewBox = `0 0 ${slots * 4 - 1} 40`;
  return svg("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...rects);
}
