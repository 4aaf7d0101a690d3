/** The daemon's counters at one moment. */
export interface Sample {
  time: number;
  requests: number;
  errors: number;
  /** Of the timed requests, which leave out whole turns. */
  timed: number;
  seconds: number;
  lookups: number;
  hits: number;
  /** Resident bytes: each agent's, and under "" the daemon's own. */
  memory: Map<string, number>;
}

/** What windows ask all the time, this page among them. */
const housekeeping = /^(_|ping$|session\/list$)/;
const turns = /^(session\/prompt|chat\/query)$/;

/** Reads Prometheus' text format. */
export function sampleOf(text: string, time: number): Sample {
  const sample: Sample = { time, requests: 0, errors: 0, timed: 0, seconds: 0, lookups: 0, hits: 0, memory: new Map() };
  for (const [, name, labels = "", number] of text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
    const label = (key: string) => new RegExp(`\\b${key}="([^"]*)"`).exec(labels)?.[1] ?? "";
    const [value, method] = [Number(number), label("method")];
    if (housekeeping.test(method)) continue;
    if (name === "acpd_requests_total") sample.requests += value;
    if (name === "acpd_request_errors_total" && label("kind") !== "cancelled") sample.errors += value;
    if (name === "acpd_request_duration_seconds_count" && !turns.test(method)) sample.timed += value;
    if (name === "acpd_request_duration_seconds_sum" && !turns.test(method)) sample.seconds += value;
    if (name === "acpd_cache_lookups_total") sample.lookups += value;
    if (name === "acpd_cache_lookups_total" && label("result") === "hit") sample.hits += value;
    if (name === "acpd_agent_resident_bytes" || name === "process_resident_memory_bytes") {
      sample.memory.set(label("agent"), value);
    }
  }
  return sample;
}
