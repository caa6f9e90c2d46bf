// One message on the screen. A view has its `element`, and `show(message, calls, state)` if it can change.

import { arrange, h, icon, logo, slot, when } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { markdownIn } from "../base/markdown.js";
import { surroundings } from "../base/surroundings.js";
import { attachmentList } from "./attachments.js";
import { button, iconButton, tag } from "./controls.js";
import { guarded } from "./feedback.js";
import { copyButton, editor, thumbs } from "./message-actions.js";
import { sources, withoutCitations } from "./sources.js";
import { toolCall } from "./steps.js";

const PRIVACY = { off: t("Private"), read_only: t("Not remembered") };
// Laying out a pasted log takes the browser most of a second, and it would push the conversation out of sight.
const START_OF_A_LONG_TEXT = /^.{2000}(?=.{500})/su;

export const VIEWS = {
  notice: ({ content }) => ({ element: h("p", { class: "notice" }, content) }),
  user: userView,
  assistant: assistantView,
};

function userView(message, { userLabel, actions }) {
  const [below, marks] = [h("div", { class: "below" }), h("span", { class: "marks" })];
  const [start] = message.content.match(START_OF_A_LONG_TEXT) ?? [];
  const bubble = h(
    "div",
    { class: "bubble", dir: "auto", hidden: !message.content },
    start ? `${start}…` : message.content,
  );
  let unfold = start && button(t("Show more"), showAll, { kind: "chip" });
  const files = message.attachments?.length > 0 && attachmentList(message.attachments);
  const label = h("span", { class: "offscreen" }, userLabel);
  // It takes the focus so that a tap shows its controls.
  const element = h("article", { class: "message user", tabindex: -1 }, label, files, bubble, below);
  const copy = actions && message.content && copyButton(() => message.content);
  const edit = actions && iconButton("edit", t("Edit"), { class: "on-hover", onclick: startEditing });
  const showMarks = slot(marks, ({ memory, failed }) => [
    failed && tag(t("Not answered"), "bad"),
    memory && h("span", { class: "private" }, icon("lock"), PRIVACY[memory]),
  ]);

  function showAll() {
    bubble.textContent = message.content;
    element.focus({ preventScroll: true });
    unfold.remove();
    unfold = null;
  }

  function startEditing() {
    const form = editor(message, actions.edit, () => {
      form.replaceWith(bubble, below);
      edit.focus();
    });
    below.remove();
    bubble.replaceWith(form);
    form.querySelector("textarea").focus();
  }

  function show(current, _, { extra, editable, stored }) {
    showMarks({ memory: current.memory, failed: current.failed });
    arrange(below, [copy, editable && stored && edit, extra?.(current), marks, unfold].filter(Boolean));
  }

  return { element, show };
}

function assistantView(first, { actions }) {
  const head = h("header");
  const thought = h("p");
  const reasoning = h("details", { class: "reasoning" }, h("summary", null, icon("chevron"), t("Reasoning")), thought);
  const text = h("div", { class: "markdown", dir: "auto" });
  const cited = h("div");
  const steps = h("div", { class: "calls" });
  const below = h("div", { class: "below" });
  const rating = actions && thumbs((...given) => actions.rate(first.id, ...given));
  const said = h("div", { class: "said" }, text, cited);
  const parts = [head, !surroundings.forCustomers && reasoning, said, steps, below, rating?.form];
  const element = h("article", { class: "message assistant", tabindex: -1 }, parts);
  const showText = markdownIn(text);
  const showSources = slot(cited, sources);
  const showHead = slot(head, byline);
  const [stopped, failed, unanswered] = [tag(t("Stopped")), tag(t("Failed"), "bad"), tag(t("Not answered"), "bad")];
  const copy = copyButton(() => shown.content);
  const again = actions && iconButton("retry", t("Regenerate"), { class: "on-hover", onclick: guarded(actions.retry) });
  const calls = [];
  let shown = {};

  function show(message, currentCalls, { continues, waiting, extra, stored, retryable }) {
    const { streaming = false, author, name, at } = message;
    const content = surroundings.forCustomers ? withoutCitations(message) : message.content;
    element.classList.toggle("continues", continues);
    element.classList.toggle("from-operator", author === "operator");
    showHead(!continues && { author, name, at });
    reasoning.hidden = !message.reasoning;
    said.hidden = !content;
    if (message.reasoning !== shown.reasoning) thought.textContent = message.reasoning;
    if (content !== shown.content || streaming !== shown.streaming) showText(content, streaming);
    showSources(message.citations);
    shown = { content, streaming, reasoning: message.reasoning };
    for (const [index, call] of currentCalls.entries()) {
      // A request that waits for staff goes on waiting while later messages are answered.
      const pending = waiting || call.approver === "operator" ? "waiting" : "running";
      calls[index] ??= toolCall();
      calls[index].show({ ...call, status: call.status ?? pending });
    }
    arrange(
      steps,
      currentCalls.map((_, index) => calls[index].element),
    );
    rating?.show(message);
    const whole = content && !streaming && !message.tool_calls?.length;
    const controls = whole ? [copy, ...((stored && rating?.buttons) || []), retryable === message.id && again] : [];
    // Below a call, "Failed" would seem to be about the call. Staff's decision gets a notice in place of the answer.
    const told = message.tool_calls?.some(({ approver }) => approver === "operator");
    const failure = message.tool_calls?.length ? !told && unanswered : failed;
    const mark = message.failed ? failure : message.stopped && stopped;
    // Hidden controls keep their room, so they go last.
    arrange(below, [mark, extra?.(message), ...controls].filter(Boolean));
  }

  return { element, show };
}

function byline({ author, name, at }) {
  const someone = surroundings.forCustomers ? t("Support team") : t("Operator");
  const who =
    author === "operator"
      ? [personAvatar(name), h("strong", { class: "clipped" }, name ?? someone)]
      : [logo(), h("strong", { class: "clipped" }, surroundings.name ?? t("Assistant"))];
  return [who, at && when(at)];
}

export function personAvatar(name) {
  return h(
    "span",
    { class: "avatar person", "aria-hidden": "true" },
    name ? [...name][0].toUpperCase() : icon("person"),
  );
}
