// Block Kit as DOM nodes.

import { renderChart } from "./chart.js";
import { el, mrkdwn, richSpan, textObject } from "./text.js";

const RICH_TAGS = { rich_text_section: "div", rich_text_quote: "blockquote" };
const FOLD = { characters: 300, lines: 5 };

/** `onAction` gets the block_id, action_id and option of whatever is clicked. */
export function renderBlocks(blocks, onAction) {
  return blocks.map((block) => renderBlock(block, (element) => renderElement(element, (option) => {
    if (element.confirm && !confirm(element.confirm.text.text)) return;
    onAction({ block_id: block.block_id, action_id: element.action_id, option });
  })));
}

function renderBlock(block, element) {
  switch (block.type) {
    case "header": return el("h3", textObject(block.text));
    case "data_visualization": return renderChart(block);
    case "divider": return el("hr");
    case "input": return input(block);
    case "context": return el("div.context", block.elements.map(element));
    case "actions": return row(block, block.elements.map(element));
    case "rich_text": return el("div.text", block.elements.map(richPart));
    case "table": return el("table", block.rows.map((row) =>
      el("tr", row.map((cell) => el("td", cell.text ?? renderBlock(cell))))));
    case "markdown": return el("div.text", mrkdwn(block.text.replaceAll("**", "*")));
    default: return el("div.section",
      el("div.words",
        block.text && folded(block, element(block.text)),
        block.fields && el("div.fields", block.fields.map(element))),
      block.accessory && element(block.accessory));
  }
}

/** A row keeps its name through edits: the issue in the bot's block id, or else the group. */
function row({ block_id }, controls) {
  const node = el("div.actions", controls);
  const [, issue, post, start] = block_id.split("|");
  node.dataset.row = issue || (post ? `${post} ${start}` : "footer");
  return node;
}

/** Its name is its label, by which the stand-in takes what was entered. */
function input({ block_id, label, hint, element }) {
  const field = Object.assign(el("input"), { name: label.text, autocomplete: "off" });
  if (element.type === "datetimepicker") {
    const initial = new Date(element.initial_date_time * 1000);
    field.type = "datetime-local";
    if (element.initial_date_time) field.valueAsNumber = initial.setSeconds(0) - initial.getTimezoneOffset() * 60000;
  } else {
    Object.assign(field, { value: element.initial_value ?? "", maxLength: element.max_length ?? 3000 });
  }
  const error = Object.assign(el("small.error"), { role: "alert" });
  error.dataset.block = block_id;
  return el("label.input", el("b", textObject(label)), field, hint && el("small", textObject(hint)), error);
}

function withCopyButton(pre) {
  const copy = button("button.copy", { text: "Copy" }, async () => {
    await navigator.clipboard.writeText(pre.textContent);
    copy.textContent = "Copied";
  });
  return el("div.copyable", pre, copy);
}

/** Slack hides the end of a long section, unless it has `expand`. */
function folded({ text, expand }, words) {
  if (expand || (text.text.length <= FOLD.characters && text.text.split("\n").length <= FOLD.lines)) return words;
  words.classList.add("folded");
  const more = button("button.link", { text: "See more" }, () => {
    words.classList.remove("folded");
    more.remove();
  });
  return el("div", words, more);
}

function richPart(part) {
  if (part.type === "rich_text_preformatted") return withCopyButton(el("pre", part.elements.map(richSpan)));
  if (part.type !== "rich_text_list") return el(RICH_TAGS[part.type], part.elements.map(richSpan));
  const items = part.elements.map((item) => el("li", richPart(item)));
  const list = el(part.style === "ordered" ? "ol" : "ul", items);
  list.style.marginLeft = `${(part.indent ?? 0) * 24}px`;
  return list;
}

function renderElement(element, act) {
  switch (element.type) {
    case "button": return button(`button.${element.style ?? "plain"}`, element.text, () => act());
    case "static_select": return menu("select", element, act);
    case "overflow": return menu("overflow", element, act);
    case "image": return el("span", element.alt_text);
    default: return el("div.text", textObject(element));
  }
}

function button(selector, text, onclick) {
  return Object.assign(el(selector, textObject(text)), { type: "button", onclick });
}

function menu(kind, element, act) {
  const options = element.options ?? element.option_groups.flatMap((group) => group.options);
  const list = el("div.options", options.map((option) => button("button", option.text, () => {
    list.hidePopover();
    act(option.value);
  })));
  list.popover = "auto";
  const label = element.initial_option?.text ?? element.placeholder ?? { text: "Select an item" };
  const opener = el(`button.${kind}`, kind === "select" ? textObject(label) : "•••");
  if (kind === "overflow") opener.ariaLabel = "More options";
  opener.popoverTargetElement = list;
  // The browser would give the focus back to the opener's predecessor, which an edit has removed.
  list.onbeforetoggle = ({ newState }) => {
    if (newState === "closed" && list.contains(document.activeElement)) opener.focus();
  };
  opener.onclick = () => place(list, opener.getBoundingClientRect());
  return el("div", opener, list);
}

/** Open toward the middle of the window, where there is room. */
function place(list, { top, right, bottom, left }) {
  const [up, leftward] = [top > innerHeight / 2, left > innerWidth / 2];
  list.style.inset = [
    up ? "auto" : `${bottom + 4}px`,
    leftward ? `${innerWidth - right}px` : "auto",
    up ? `${innerHeight - top + 4}px` : "auto",
    leftward ? "auto" : `${left}px`,
  ].join(" ");
}
