// Slack's text formats as DOM nodes. Strings only ever become text nodes, never HTML.

/** What ids are shown as. The page fills this in. */
export const names = new Map();

// The demo's bot needs few short codes; any other is shown as it was written.
const EMOJI = new Map(Object.entries({
  eyes: "👀", heavy_check_mark: "✔️", hourglass_flowing_sand: "⏳", large_green_circle: "🟢",
  large_orange_circle: "🟠", large_yellow_circle: "🟡", red_circle: "🔴", warning: "⚠️",
  white_check_mark: "✅", white_circle: "⚪", zzz: "💤", bulb: "💡",
}));
const MARKS = { "*": "b", _: "i", "~": "s" };
const STYLES = { code: "code", bold: "b", italic: "i", strike: "s" };
const INLINE = new RegExp([
  /`(?<code>[^`\n]+)`/,
  /<(?<target>[^<>|\n]+)(?:\|(?<label>[^<>]*))?>/,
  /:(?<emoji>[a-z][a-z0-9_+-]*):/,
  /(?<![\p{L}\p{N}])(?<mark>[*_~])(?=\S)(?<inner>(?:`[^`\n]+`|[^`\n])+?)(?<=\S)\k<mark>(?![\p{L}\p{N}])/u,
].map((part) => part.source).join("|"), "gu");

/** `el("p.note", …)` is a paragraph of the class "note". */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export function textObject({ type, text }) {
  return type === "mrkdwn" ? mrkdwn(text) : text.replace(/:(\w+):/g, (_, name) => emoji(name));
}

export function mrkdwn(text) {
  return text
    .split(/\n?```\n?([^]+?)\n?```\n?/)
    .map((part, index) => (index % 2 ? el("pre", unescape(part)) : withQuotes(part)));
}

export function richSpan(span) {
  const styles = Object.keys(STYLES).filter((style) => span.style?.[style]);
  return styles.reduce((node, style) => el(STYLES[style], node), bareSpan(span));
}

export function timeOfDay(date) {
  return date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
}

function bareSpan(span) {
  switch (span.type) {
    case "user": return mention("@", span.user_id);
    case "usergroup": return mention("@", span.usergroup_id);
    case "broadcast": return mention("@", span.range);
    case "channel": return mention("#", span.channel_id);
    case "emoji": return emoji(span.name);
    case "link": return link(span.url, span.text ?? span.url);
    case "date": return formatDate(span.timestamp, span.format) ?? span.fallback;
    default: return span.text;
  }
}

function withQuotes(text) {
  return text.split(/((?:^(?:>|&gt;).*\n?)+)/m).map((part, index) =>
    index % 2 ? el("blockquote", inline(part.replace(/^(>|&gt;) ?/gm, ""))) : inline(part));
}

function inline(text) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(unescape(text.slice(done, match.index)), markup(match.groups));
    done = match.index + match[0].length;
  }
  return [...nodes, unescape(text.slice(done))];
}

function markup({ code, target, label, emoji: name, mark, inner }) {
  if (code) return el("code", unescape(code));
  if (target) return reference(unescape(target), label && unescape(label));
  return name ? emoji(name) : el(MARKS[mark], inline(inner));
}

function reference(target, label) {
  const [kind, id, format] = target.split("^");
  if (kind === "!date") return formatDate(Number(id), format ?? "") ?? label;
  if (kind === "!subteam") return mention("@", id, label?.replace(/^@/, ""));
  if (/^(@|!(here|channel|everyone)$)/.test(target)) return mention("@", target.slice(1));
  if (target.startsWith("#")) return mention("#", target.slice(1), label);
  return link(target, label || target);
}

function mention(sigil, id, label) {
  return el("span.mention", sigil + (names.get(id) ?? label ?? id));
}

function link(url, label) {
  if (!/^https?:\/\//i.test(url)) return label;
  return Object.assign(el("a", label), { href: url, target: "_blank", rel: "noreferrer" });
}

function emoji(name) {
  return EMOJI.get(name) ?? `:${name}:`;
}

function unescape(text) {
  return text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

/** Null when the date or the format is not one that Slack knows. */
function formatDate(epoch, format) {
  const date = new Date(epoch * 1000);
  if (Number.isNaN(date.getTime())) return null;
  const day = (dateStyle) => date.toLocaleDateString([], { dateStyle });
  const days = { date: day("long"), date_short: day("medium"), date_long: day("full") };
  const isToday = date.toDateString() === new Date().toDateString();
  const tokens = new Map([
    ...Object.entries(days),
    ...Object.entries(days).map(([name, shown]) => [`${name}_pretty`, isToday ? "today" : shown]),
    ["date_num", date.toLocaleDateString("sv")],
    ["time", timeOfDay(date)],
    ["time_secs", date.toLocaleTimeString()],
    ["ago", ago(date)],
  ]);
  const shown = format.replace(/\{(\w+)\}/g, (token, name) => tokens.get(name) ?? token);
  return shown.includes("{") ? null : shown;
}

function ago(date) {
  const seconds = (date - Date.now()) / 1000;
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, size] = units.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  return unit ? new Intl.RelativeTimeFormat().format(Math.round(seconds / size), unit) : "just now";
}
