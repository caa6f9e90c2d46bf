// How an item of the inbox stands, and what came of it.

import { h, when } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { tag } from "../parts/controls.js";

const OUTCOMES = {
  approved: (who) => t("Approved by {0}", who),
  rejected: (who) => t("Rejected by {0}", who),
  handed_back: (who) => t("Handed back by {0}", who),
  answered: (who) => t("Answered by {0}", who),
  dismissed: (who) => t("Closed by {0}", who),
  withdrawn: () => t("Withdrawn by the user"),
  asked_again: () => t("Replaced by a newer item"),
  expired: () => t("Expired undecided"),
};
const RESULTS = {
  queued: [t("Waiting to run"), "busy"],
  running: [t("Running"), "busy"],
  ok: [t("Done"), "good"],
  error: [t("Failed"), "bad"],
  rejected: [t("Not carried out"), ""],
  unknown: [t("Outcome unknown"), "warn"],
};

export const holderOf = (item) => item.claimed_name ?? item.claimed_by;

export function outcomeOf(item) {
  if (item.outcome === "expired" && item.kind === "handoff") return t("Nobody answered in time");
  return OUTCOMES[item.outcome](item.closed_name ?? item.closed_by ?? holderOf(item));
}

export const resultTag = (action) => tag(...RESULTS[action.status]);

export function outcomeCard(item) {
  const missed = item.status === "missed";
  const title = missed ? t("Nobody answered in time") : outcomeOf(item);
  const advice =
    item.kind === "approval"
      ? t("Nothing was carried out. Write to the user, who can ask again, or close this item.")
      : t("The assistant has the conversation again. The user gets your reply when they return.");
  const undecided = item.actions.length ? [] : (item.action_requests ?? []);
  return h(
    "section",
    { class: missed ? "outcome missed" : "outcome", "aria-live": "polite" },
    h("header", null, h("h3", null, title), when(item.resolved_at ?? item.closed_at)),
    missed && h("p", null, advice),
    [...item.actions, ...undecided.map(({ name, args }) => ({ name, args, status: "rejected" }))].map(actionLines),
    item.current_item && h("a", { href: `#/inbox/${item.current_item}` }, t("Go to this conversation's waiting item")),
  );
}

function actionLines(action) {
  const { name, args, decision, message, status, result } = action;
  const edited = decision === "edit" && tag(t("With changes"), "accent");
  return h(
    "div",
    { class: "decided" },
    h("div", { class: "meta" }, h("code", null, name), edited, resultTag(action)),
    h("pre", { tabindex: 0 }, JSON.stringify(args)),
    message && h("p", { dir: "auto" }, t("Reason for the user: {0}", message)),
    decision !== "reject" && result && h("p", { dir: "auto", class: status === "error" ? "problem" : "muted" }, result),
  );
}
