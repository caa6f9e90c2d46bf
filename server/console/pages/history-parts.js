// What the staff's pages share: their lists, a conversation's row and tags, a call's row, and taking a conversation.

import { api, path } from "../base/api.js";
import { h, put, when } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { button, emptyState, field, tag } from "../parts/controls.js";
import { ask } from "../parts/feedback.js";
import { moreButton, pageOf } from "../parts/paging.js";
import { snippet } from "../parts/snippet.js";
import { toolCall } from "../parts/steps.js";

const STATUSES = {
  running: [t("Answering"), "busy"],
  waiting: [t("Waiting for approval"), "warn"],
  human: [t("With a person"), "good"],
};
const RATINGS = { up: [t("Rated good"), "good"], down: [t("Rated bad"), "bad"] };
const DECISIONS = {
  approve: (who) => t("Approved by {0}", who),
  edit: (who) => t("Edited by {0}", who),
  reject: (who) => t("Rejected by {0}", who),
  allow: () => t("Allowed by policy"),
  deny: () => t("Denied by policy"),
};
const NOBODY_DECIDED = {
  standing_rule: t("Approved beforehand by the customer"),
  expiry: t("Expired"),
  superseded: t("Closed by a new message"),
  cancel: t("Stopped"),
  takeover: t("Closed by a takeover"),
  withdrawn: t("Withdrawn by the customer"),
};

// Fills `parent` with a list. It grows by itself only if it is `endless`, so that what stands below it can be reached.
export async function fillList(parent, address, { size, row, empty, signal, endless, onPage }) {
  const list = h("ul", { class: "rows" });
  const more = endless ? moreButton(t("Show more"), load) : button(t("Show more"), load, { kind: "quiet more" });
  let cursor;

  async function load() {
    const page = await pageOf(address, cursor, { limit: size, signal });
    list.append(...page.items.map(row));
    cursor = page.next;
    more.hidden = !cursor;
    onPage?.(page);
  }

  try {
    await load();
    put(parent, list, empty, more);
  } catch (error) {
    if (signal.aborted) return;
    put(parent, error.status === 404 ? empty : emptyState("alert", t("This list could not be loaded."), error.message));
  }
}

// A form's fields that have a value.
export function filledIn(entries) {
  return new URLSearchParams([...entries].filter(([, value]) => value));
}

export function customerLink(user) {
  return h("a", { class: "clipped", href: path`#/customer/${user}` }, user);
}

export function ratingTag(rating) {
  return tag(...RATINGS[rating]);
}

export function conversationTags({ status, handed_off, missed, ratings, unanswered, imported, agent }) {
  return [
    STATUSES[status] && tag(...STATUSES[status]),
    missed && tag(t("Missed"), "bad"),
    handed_off && !missed && status !== "human" && tag(t("Handed off"), "accent"),
    ...ratings.map(ratingTag),
    unanswered && tag(t("Found no document"), "warn"),
    imported && tag(t("Imported")),
    agent !== "default" && h("code", null, agent),
  ];
}

export function conversationRow(conversation, { withCustomer }) {
  const { user_id, thread_id, title, updated_at, snippet: found } = conversation;
  const href = conversationAddress(user_id, thread_id, found?.message_id);
  const saysNoMore = found?.text === title;
  return h(
    "li",
    { class: "row conversation-row" },
    h(
      "div",
      { class: "grow" },
      h(
        "div",
        { class: "line" },
        h("a", { class: "clipped", href, dir: "auto" }, saysNoMore ? snippet(found) : title || t("No text")),
        when(updated_at),
      ),
      found && !saysNoMore && snippet(found),
      h(
        "div",
        { class: "meta" },
        withCustomer && customerLink(user_id),
        found && found.source !== "message" && tag(t("Similar meaning"), "accent"),
        conversationTags(conversation),
      ),
    ),
  );
}

export function operatorOf(decidedBy) {
  return decidedBy.replace(/^operator:/, "");
}

// `places` are links to what it concerns. `more` stands below the call.
export function callRow({ tool, args, status, result, decision, decided_by, decided_at }, places, more) {
  const call = toolCall();
  call.show({ name: tool, args, status: status ?? "running", result });
  const who = decided_by === "user" ? t("the customer") : operatorOf(decided_by);
  const decided = Object.hasOwn(NOBODY_DECIDED, decided_by) ? NOBODY_DECIDED[decided_by] : DECISIONS[decision](who);
  const about = h("div", { class: "meta" }, when(decided_at), h("span", null, decided), places);
  return h("li", { class: "row call-row" }, h("div", { class: "grow" }, call.element, more, about));
}

export function conversationAddress(user, thread, message) {
  return path`#/conversation/${user}/${thread}` + (message ? path`?message=${message}` : "");
}

export function conversationLink(user, thread, message) {
  return h("a", { href: conversationAddress(user, thread, message) }, t("Open the conversation"));
}

export async function takeConversation(user_id, thread_id) {
  location.hash = path`#/inbox/${(await api.post("inbox", { user_id, thread_id })).id}`;
}

// Without the ids, the dialog asks for them.
export function askToTake(user, thread) {
  const input = (label, name) => field(label, h("input", { name, required: true, autocomplete: "off" }));
  ask({
    title: t("Take a conversation"),
    text: t("The agent stops, and you answer until you hand it back."),
    fields: user ? [] : [input(t("User id"), "user_id"), input(t("Thread id"), "thread_id")],
    action: t("Take over"),
    act: ({ user_id = user, thread_id = thread }) => takeConversation(user_id, thread_id),
  });
}
