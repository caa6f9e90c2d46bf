// The panel beside a chat: where the agent is in its graph, its plan, and what it recalled.

import { h, slot } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { button, section, sidePanel } from "./controls.js";
import { graphView } from "./graph.js";
import { planList, recalledList } from "./steps.js";

// `recalledFor(id)` fetches what was recalled for a stored reply.
export function activityPanel(recalledFor) {
  const graph = graphView();
  const [plan, recalled] = [h("div"), h("div")];
  const panel = sidePanel(
    t("Agent activity"),
    section(t("Agent activity"), graph.element),
    plan,
    section(t("Recalled"), recalled),
  );
  const showPlan = slot(plan, (steps) => steps.length > 0 && section(t("Plan"), planList(steps)));
  const showRecalled = slot(recalled, ({ items, about }) => [
    about && h("p", { class: "about-reply clipped" }, t("For “{0}”", about)),
    items
      ? recalledList(items)
      : h("p", { class: "muted" }, t("What the agent recalls for a message appears here, with its reasons.")),
  ]);
  const chips = new Map();
  // The reply that the panel is about, the latest one, and the reasons that only a run's own event gives.
  let [selected, latest] = [];
  let reasons = new Map();
  // The steps of the current turn, and of the turn in which the user chose a reply. The choice lasts until the next.
  let [steps, stepsAtChoice] = [];

  async function select({ id, content }) {
    selected = id;
    const items = await recalledFor(id);
    const explained = (item) => ({ ...item, why: (id === latest && reasons.get(item.id)) || item.why });
    if (selected === id) showRecalled({ items: items.map(explained), about: id !== latest && content.slice(0, 100) });
  }

  async function reveal(reply) {
    stepsAtChoice = steps;
    await select(reply);
    if (!panel.element.checkVisibility()) panel.element.showPopover();
    recalled.scrollIntoView({ block: "nearest" });
    panel.element.focus();
  }

  function chipFor(reply) {
    const { id, role, author, content, streaming, tool_calls, memory, recalled: count } = reply;
    if (role !== "assistant" || author === "operator" || streaming || tool_calls?.length || memory === "off") return;
    if (!chips.has(id))
      chips.set(
        id,
        button("", () => reveal({ id, content }), { kind: "chip", symbol: "memory" }),
      );
    const chip = chips.get(id);
    const counted = count === 1 ? t("Recalled 1 memory") : t("Recalled {0} memories", count);
    chip.lastChild.textContent = count ? counted : t("What was recalled");
    chip.classList.toggle("on-hover", !count);
    return chip;
  }

  function show({ turn, thread, transcript }, waiting) {
    graph.show(turn.node ?? (waiting ? "approval_interrupt" : null), turn.visited);
    showPlan(turn.plan);
    reasons = new Map(turn.recalled?.map(({ id, why }) => [id, why]));
    steps = turn.visited;
    if (steps === stepsAtChoice) return;
    // The events of a run that has ended are replayed as they were, with whatever has been forgotten since.
    if (thread?.status === "running" || !thread) {
      selected = latest = null;
      return showRecalled({ items: turn.node && turn.recalled });
    }
    const reply = transcript.messages.findLast(({ author, notice }) => author === "agent" && !notice);
    if (!reply) return showRecalled({});
    if (reply.id === latest) return;
    latest = reply.id;
    select(reply).catch(() => showRecalled({}));
  }

  return { ...panel, chipFor, show };
}
