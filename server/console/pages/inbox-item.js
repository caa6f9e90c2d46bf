// One item of the inbox: the history, staff's notes, the agent's steps and memories, and the means to answer.

import { api, path } from "../base/api.js";
import { h, icon, slot, when } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { inTab } from "../base/session.js";
import { approvalCard } from "../parts/approval.js";
import { button, emptyState, field, section, sidePanel, tag } from "../parts/controls.js";
import { ask, complain, toast } from "../parts/feedback.js";
import { messageList } from "../parts/messages.js";
import { planList, recalledList, toolCall } from "../parts/steps.js";
import { inTurn, Transcript } from "../parts/transcript.js";
import { conversationAddress, takeConversation } from "./history-parts.js";
import { holderOf, outcomeCard } from "./inbox-outcome.js";
import { writingBox } from "./inbox-writing.js";

const LONGEST_PAUSE_MS = 10_000;

export function inboxItem(id, me, signal) {
  const address = path`inbox/${id}`;
  const transcript = new Transcript(`${address}/messages`, signal);
  const [heading, controls] = [h("div", { class: "grow" }), h("div", { class: "controls" })];
  const [notes, ending, suggestion, context] = [h("div"), h("div"), h("div"), h("div")];
  const decision = h("fieldset", { class: "deciding" });
  const promotions = new Map();
  const footer = [notes, ending, decision, suggestion];
  const header = h("p", { class: "notice", hidden: true }, t("Private and forgotten parts are not shown."));
  const list = messageList({ transcript, userLabel: t("The user said:"), extra: promoteButton, header, footer });
  const panel = sidePanel(t("Context"), context);
  const back = h("a", { class: "icon-button back", href: "#/inbox", "aria-label": t("Back") }, icon("back"));
  const bar = h("header", { class: "top-bar" }, back, heading, controls, panel.opener);
  const middle = h("div", { class: "middle" }, bar, list.element);
  const element = h("div", { class: "page with-panel" }, middle, panel.element);
  const noteName = `decision:${me.user}:${id}`;
  const decisionNote = h("input", { maxlength: 2000, value: inTab.get(noteName), oninput: keepDecisionNote });
  let item;
  let writing;
  let claimedAt = -Infinity;

  const showHeading = slot(heading, ({ user_id, title }) => [
    h("h2", { class: "clipped" }, me.staff_history ? h("a", { href: path`#/customer/${user_id}` }, user_id) : user_id),
    h("p", { class: "clipped muted" }, title),
  ]);
  const showControls = slot(controls, claimControls);
  const showNotes = slot(notes, (all) => all.map(noteCard));
  const showEnding = slot(ending, outcomeCard);
  const showDecision = slot(decision, (approval) => [
    field(t("Note for staff, kept with your decision. The user never sees it."), decisionNote),
    approvalCard(approval, decide, { reasonLabel: t("Reason for the user (optional)") }),
  ]);
  const showSuggestion = slot(suggestion, suggestionCard);
  const showContext = slot(context, contextSections);

  const refresh = inTurn(async () => {
    try {
      [item] = await Promise.all([api.get(address, { signal }), transcript.catchUp()]);
      render();
      if (item.unread && !document.hidden) await api.post(`${address}/read`);
    } catch (error) {
      if (error.status !== 404) return complain(error);
      const gone = emptyState("alert", t("This item no longer exists."));
      showControls(null);
      element.replaceChildren(h("div", { class: "middle" }, bar, gone, writing?.element));
      writing?.allowReply(false);
    }
  });

  const isFree = () => !item.own && [null, me.user].includes(item.claimed_by);

  function render() {
    const { user_id, thread_id, title, kind, status, own, action_requests, review_configs, expires_at } = item;
    if (!writing && !own) {
      writing = writingBox({ conversation: JSON.stringify([me.user, user_id, thread_id]), reply, note, onTyping });
      middle.append(writing.element);
    }
    const mayReply = item.takes_replies && isFree();
    writing?.allowReply(mayReply);
    if (status !== "open") keepUnsentDecision();
    showHeading({ user_id, title });
    header.hidden = !item.partial;
    const { claimed_by, claimed_name, current_item } = item;
    showControls({ kind, status, own, claimed_by, claimed_name, current_item });
    list.show(transcript.messages.filter(isForPeople), { waiting: status === "open" });
    showNotes(item.notes);
    const { messages, steps, memories, plan, notes, last_message, updated_at, unread, ...outline } = item;
    showEnding(status !== "open" && outline);
    showDecision(status === "open" && kind === "approval" && { action_requests, review_configs, expires_at });
    decision.disabled = !isFree();
    showSuggestion(mayReply && item.suggested_reply);
    const whole = me.staff_history && conversationAddress(user_id, thread_id);
    showContext({ reason: item.reason, review: item.review, plan, steps, memories, whole });
  }

  async function act(verb, body, options) {
    try {
      await api.post(`${address}/${verb}`, body, options);
    } finally {
      await refresh();
    }
  }

  function reply(message, key) {
    list.toEnd();
    return act("reply", { message }, { key });
  }

  function note(text, key) {
    list.toEnd();
    return act("notes", { text }, { key });
  }

  // Beginning a reply claims the item, and any typing keeps a conversation from going back to the agent.
  function onTyping(mode) {
    const isMine = item.claimed_by === me.user;
    const due = isMine ? item.kind === "handoff" && item.status === "open" : mode === "reply" && isFree();
    const pause = Math.min(LONGEST_PAUSE_MS, (item.handoff_timeout * 1000) / 4);
    if (!due || item.status === "closed" || performance.now() - claimedAt < pause) return;
    claimedAt = performance.now();
    // A refusal means that a colleague was quicker, which the item then shows.
    api.post(`${address}/claim`).catch(refresh);
  }

  function keepDecisionNote() {
    inTab.set(noteName, decisionNote.value || null);
  }

  // The card is about to go. If that is not by this operator's decision, what they typed there becomes an unsent note.
  function keepUnsentDecision() {
    const typed = [...decision.querySelectorAll("form input"), decisionNote].map(({ value }) => value.trim());
    if (item.closed_by !== me.user || item.missed_at) for (const text of typed) if (text) writing?.add("note", text);
    decisionNote.value = "";
    keepDecisionNote();
  }

  function decide(decisions) {
    return act("decide", { decisions, note: decisionNote.value });
  }

  const takeOver = () => takeConversation(item.user_id, item.thread_id);

  async function takeFromColleague() {
    await act("claim?force=true");
    writing.choose("reply");
  }

  function claimControls(state) {
    const { kind, status, own, claimed_by, current_item } = state;
    if (own) return tag(t("A colleague must handle your own"), "warn");
    if (status === "closed") return [tag(t("Closed")), me.handoff && !current_item && button(t("Take over"), takeOver)];
    if (claimed_by && claimed_by !== me.user) {
      return [tag(t("With {0}", holderOf(state))), button(t("Take over"), takeFromColleague)];
    }
    if (status === "missed") {
      return [me.handoff && button(t("Take over"), takeOver), button(t("Close item"), () => act("close"))];
    }
    if (!claimed_by) return button(t("Claim"), () => act("claim"));
    return button(kind === "handoff" ? t("Hand back") : t("Release"), () => act("release"));
  }

  function suggestionCard(text) {
    function edit() {
      writing.add("reply", text);
      onTyping("reply");
    }
    const buttons = h(
      "div",
      { class: "buttons" },
      button(t("Edit"), edit, { symbol: "edit" }),
      button(t("Send as it is"), () => reply(text, `suggested-${id}`), { kind: "primary", symbol: "send" }),
    );
    return h(
      "section",
      { class: "suggestion" },
      h("h3", null, t("Suggested reply")),
      h("p", { dir: "auto" }, text),
      buttons,
    );
  }

  function promoteButton({ id: message_id, author, content }) {
    const promote = () => askToPromote(address, message_id, content);
    if (author === "operator" && !promotions.has(message_id)) {
      promotions.set(message_id, button(t("Add to documents"), promote, { kind: "chip", symbol: "document" }));
    }
    return promotions.get(message_id);
  }

  refresh();
  return { element, refresh };
}

// When a conversation goes back to the agent, the notice says so. The instruction that follows it is the model's.
function isForPeople({ role }, place, messages) {
  return role !== "system" || !["nobody_came", "handed_back"].includes(messages[place - 1]?.notice);
}

function noteCard({ operator, name, text, at }) {
  const head = h("header", null, h("strong", null, name ?? operator), h("span", null, t("Staff only")), when(at));
  return h("article", { class: "staff-note" }, head, h("p", { dir: "auto" }, text));
}

function askToPromote(address, message_id, content) {
  ask({
    title: t("Add to documents"),
    text: t("The agent may quote it to any user, so take out what is private."),
    fields: [
      field(t("The question that it answers"), h("input", { name: "title", required: true, maxlength: 200 })),
      field(t("Answer"), h("textarea", { name: "text", required: true, rows: 6 }, content)),
      field(t("Addresses and numbers in it that are public, such as your own"), h("input", { name: "allowed" })),
    ],
    action: t("Save"),
    async act({ title, text, allowed }) {
      await api.post(`${address}/promote`, { message_id, title, text, public: [allowed] });
      toast(t("Saved {0}", title));
    },
  });
}

function contextSections({ reason, review, plan, steps, memories, whole }) {
  const calls = steps.map((step) => {
    const call = toolCall();
    call.show({ ...step, status: step.status ?? "waiting" });
    return call.element;
  });
  const noSteps = h("p", { class: "muted" }, t("The agent used no tools."));
  return [
    reason && section(t("Why it is here"), h("p", null, reason), review && h("p", { class: "muted" }, review)),
    plan.length > 0 && section(t("Plan"), planList(plan)),
    section(t("The agent's steps"), calls.length ? h("div", { class: "calls" }, calls) : noSteps),
    section(t("Recalled"), recalledList(memories)),
    whole && h("p", { class: "section" }, h("a", { href: whole }, t("See the conversation in the history"))),
  ];
}
