// Formatting numbers, times and states for the reader.

const NUMBER = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {notation: "compact", maximumSignificantDigits: 3});
const DATE_TIME = new Intl.DateTimeFormat("en-US", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});
const FULL_DATE_TIME = new Intl.DateTimeFormat("en-US", {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short",
});
// A tone is the CSS class that gives something its colour.
const TONES = {verified: "good", passing: "good", failed: "bad", unverified: "warn", running: "live"};

const number = NUMBER.format;
const compact = COMPACT.format;
const dateTime = time => DATE_TIME.format(time * 1000);
const fullDateTime = time => FULL_DATE_TIME.format(time * 1000);
const pluralize = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const withSpaces = name => name.replaceAll("_", " ");
const dollars = amount => (amount == null ? "unknown" : `$${amount.toFixed(amount && amount < 0.01 ? 4 : 2)}`);
const firstLine = text => text.trim().split("\n", 1)[0].slice(0, 300);
const lastLine = text => text.trimEnd().slice(text.trimEnd().lastIndexOf("\n") + 1).trim().slice(0, 300);

function duration(seconds) {
  const whole = Math.round(seconds);
  const padded = amount => String(amount).padStart(2, "0");
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole % 60)}s`;
  return `${Math.floor(whole / 3600)}h ${padded(Math.floor(whole / 60) % 60)}m`;
}

const stateOf = run => (run.stop_reason === "running" ? "running" : run.verdict);
const badge = state => h(`span.badge.${TONES[state] ?? "warn"}`, state);
