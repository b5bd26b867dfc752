// Keeps the page in step with the stand-in, and sends it what the user does.

import { renderBlocks } from "./blocks.js";
import { el, mrkdwn, names, timeOfDay } from "./text.js";

const POLL_MILLISECONDS = 200;
const GONE = "The demo has stopped.";
const $ = (id) => document.getElementById(id);
const drawn = new WeakMap();
let state;
let channel;
let thread;
let lastFocus;

/** Redraw only on a change, so that selected text survives. Focus and an open menu survive anyway. */
function draw(node, data, children) {
  const version = JSON.stringify(data);
  if (drawn.get(node) === version) return;
  drawn.set(node, version);
  const focused = node.contains(document.activeElement) && placeOf(document.activeElement);
  const menu = placeOf(node.querySelector(":popover-open")?.previousSibling);
  node.replaceChildren(...[children()].flat(Infinity).filter(Boolean));
  if (menu) controlAt(node, menu)?.click();
  if (focused) focusAt(node, focused);
}

function focusAt(node, place) {
  const sameRow = rowAt(node, place)?.querySelector("button");
  (controlAt(node, place) ?? sameRow ?? node).focus({ preventScroll: true });
}

function placeOf(control) {
  return control && { row: control.closest(".actions")?.dataset.row, label: control.textContent };
}

function rowAt(node, { row }) {
  return [...node.querySelectorAll(".actions")].find(({ dataset }) => dataset.row === row);
}

function controlAt(node, place) {
  const controls = rowAt(node, place)?.querySelectorAll("button") ?? [];
  return [...controls].find(({ textContent }) => textContent === place.label);
}

function show() {
  channel = state.channels.find(({ name }) => `#${name}` === location.hash) ?? state.channels[0];
  names.set(state.you, "you").set(state.bot, "pending-bot");
  for (const { id, name } of state.channels) names.set(id, name);
  draw($("title"), channel, () => `# ${channel.name}`);
  draw($("channels"), [state.channels, channel], () => state.channels.map(channelLink));
  draw($("hint"), state.hint, () => mrkdwn(state.hint));
  showMessages(state.messages.filter((message) => message.channel === channel.id));
  showModal(state.modal);
}

function channelLink({ id, name }) {
  return Object.assign(el("a", `#  ${name}`), { href: `#${name}`, ariaCurrent: id === channel.id });
}

function showMessages(messages) {
  for (const node of [...$("messages").children]) {
    if (!messages.some(({ ts }) => ts === node.id)) node.remove();
  }
  for (const message of messages) {
    const known = $(message.ts);
    const node = known ?? Object.assign(el("article"), { id: message.ts, tabIndex: -1 });
    node.classList.toggle("private", Boolean(message.visible_to));
    draw(node, message, () => renderMessage(message));
    node.classList.toggle("reply", Boolean(message.thread_ts));
    if (known) continue;
    node.dataset.thread = message.thread_ts ?? message.ts;
    const last = [...$("messages").children].findLast(({ dataset }) => dataset.thread === message.thread_ts);
    $("messages").insertBefore(node, last?.nextSibling ?? null).scrollIntoView();
  }
}

function renderMessage({ ts, edits, text, blocks, visible_to, author, attachments, thread_ts }) {
  const body = blocks.length
    ? renderBlocks(blocks, (action) => send("click", { ts, edits, ...action }))
    : text && el("div.text", mrkdwn(text));
  const [name, ours] = [names.get(author) ?? author, author === state.bot];
  const tool = (label, onclick) => Object.assign(el("button.link", label), { onclick });
  return [
    visible_to && el("p.only-you", "Only visible to you"),
    el(ours ? "div.avatar" : "div.avatar.other", name[0].toUpperCase()),
    el("div.body",
      el("header", el("b", name), author !== state.you && el("span.app", "APP"), el("time", timeOfDay(new Date(ts * 1000)))),
      el("div.blocks", body,
        attachments.map(({ title, text }) => el("div.attachment.text", el("b", title), text && el("div", mrkdwn(text)))),
        !ours && el("div.tools",
          tool("Explain pending pods", () => send("shortcut", { ts })),
          tool("Reply in thread", () => replyIn(thread_ts ?? ts))))),
  ];
}

function replyIn(ts) {
  thread = ts;
  $("thread").textContent = ts ? "In thread ×" : "";
  $("line").focus();
}

function showModal(view) {
  // Only a change opens or closes it: a poll that crossed the user's own close must not undo that.
  draw($("modal-blocks"), view, () => {
    if (!view) return $("modal").close();
    $("modal-title").textContent = view.title.text;
    $("modal").showModal();
    const submit = view.submit && el("button.primary", view.submit.text);
    return [renderBlocks(view.blocks, (action) => send("click", action)), submit];
  });
  for (const node of $("modal").querySelectorAll(".error")) node.textContent = state.errors[node.dataset.block] ?? "";
}

async function send(what, body) {
  try {
    const response = await fetch(`page/${what}`, { method: "POST", body: JSON.stringify(body) });
    $("problem").textContent = await response.text();
  } catch {
    $("problem").textContent = GONE;
  }
}

async function poll() {
  const fresh = await fetch("page/state").then((response) => response.json()).catch(() => null);
  setTimeout(poll, POLL_MILLISECONDS);
  if (!fresh) {
    $("problem").textContent = GONE;
    return;
  }
  if ($("problem").textContent === GONE) $("problem").textContent = "";
  state = fresh;
  show();
}

await poll();
onhashchange = () => {
  replyIn(undefined);
  show();
};
$("thread").onclick = () => replyIn(undefined);
$("messages").addEventListener("focusin", ({ target }) => {
  lastFocus = [target.closest("article"), placeOf(target)];
});
$("modal").onclose = () => {
  if (state.modal) send("close", {});
  // An edit behind the modal has replaced the button that opened it.
  if (lastFocus && !$("composer").contains(document.activeElement)) focusAt(...lastFocus);
};
$("modal-blocks").onsubmit = (event) => {
  event.preventDefault();
  const fields = [...event.target.querySelectorAll("input")].map(({ name, type, value }) =>
    [name, type === "datetime-local" && value ? new Date(value) / 1000 : value]);
  send("submit", Object.fromEntries(fields));
};
$("composer").onsubmit = (event) => {
  event.preventDefault();
  const line = $("line").value.trim();
  const isCommand = /^\/pending(\s|$)/.test(line);
  if (isCommand ? thread : !line || line.startsWith("/")) {
    $("problem").textContent = isCommand
      ? "Slack takes no commands in a thread. Mention @pending-bot."
      : "Start with /pending, or mention @pending-bot.";
    return;
  }
  $("line").value = "";
  send(isCommand ? "command" : "say", { line, channel: channel.id, thread });
};
$("line").disabled = false;
$("line").focus();
