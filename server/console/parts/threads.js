// A user's conversations, by date, with a search.

import { api, path } from "../base/api.js";
import { arrange, h, slot, when } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { ageGroup } from "../base/time.js";
import { searchBox } from "./controls.js";
import { moreButton, pageOf } from "./paging.js";
import { highlighted } from "./snippet.js";

export const STATUSES = { running: t("Answering"), waiting: t("Waiting for approval"), human: t("With a person") };
// The list is asked for and not streamed, so that a tab holds only one of the browser's six connections.
const [SOON_MS, LATER_MS] = [2000, 20_000];

// A row is a link to the console's page, unless `open(id)` is given.
export function threadList({ open, signal } = {}) {
  const rows = new Map();
  const headings = new Map();
  const list = h("ul");
  const nothing = h("p", { class: "nothing muted", role: "status" });
  const more = moreButton(t("Show more"), () => load(cursor));
  const search = searchBox(t("Search conversations"), (text) => {
    query = text;
    return load(null, true);
  });
  let query = "";
  let unread = new Map();
  let [cursor, marked, timer, loaded] = [];

  function remember(thread) {
    const id = thread.thread_id;
    if (!rows.has(id)) {
      const link = open
        ? h("button", { type: "button", class: "nav-link", onclick: () => open(id) })
        : h("a", { class: "nav-link", href: path`#/chat/${id}` });
      rows.set(id, { link, element: h("li", null, link), show: slot(link, label) });
    }
    const row = rows.get(id);
    Object.assign(row, { thread: { ...row.thread, ...thread }, at: Date.parse(thread.updated_at) });
  }

  function render() {
    const nodes = new Set();
    for (const { thread, link, element, show, at } of [...rows.values()].sort((one, other) => other.at - one.at)) {
      const { thread_id: id, title, status, snippet, updated_at } = thread;
      const group = ageGroup(at);
      if (!headings.has(group)) headings.set(group, h("li", { class: "group" }, h("h2", null, group)));
      link.ariaCurrent = id === marked ? "page" : null;
      // The sidebar has no room for more than the headings' dates.
      show({
        title,
        status,
        at: open && updated_at,
        snippet: query ? snippet : null,
        unread: id !== marked && unread.get(id),
      });
      nodes.add(headings.get(group)).add(element);
    }
    arrange(list, [...nodes]);
    nothing.textContent = rows.size ? "" : query ? t("Nothing found") : open && loaded ? t("No conversations yet") : "";
    search.element.hidden = !query && !rows.size;
    clearTimeout(timer);
    // The open conversation tells of its own changes.
    const busy = [...rows].some(([id, { thread }]) => thread.status === "running" && id !== marked);
    if (!signal?.aborted) timer = setTimeout(refresh, busy ? SOON_MS : LATER_MS);
  }

  async function load(from, afresh = false) {
    const asked = query;
    const address = query ? `threads?${new URLSearchParams({ q: query })}` : "threads";
    const [page, news] = await Promise.all([pageOf(address, from, { signal }), api.get("unread", { signal })]);
    if (asked !== query) return;
    // What the first page should hold and does not was deleted elsewhere. Older rows that were loaded stay.
    const fresh = new Set(page.items.map((thread) => thread.thread_id));
    const oldest = page.next && !afresh ? Date.parse(page.items.at(-1).updated_at) : 0;
    const gone = (id, { at }) => !fresh.has(id) && at >= oldest && (afresh || id !== marked);
    if (!from) for (const [id, row] of rows) if (gone(id, row)) rows.delete(id);
    page.items.forEach(remember);
    loaded = true;
    if (from || rows.size <= fresh.size + 1) cursor = page.next;
    more.hidden = !cursor;
    unread = new Map(news.items.map(({ thread_id, count }) => [thread_id, count]));
    render();
  }

  // The next refresh tries again. In the console, the open conversation shows that the server is away.
  function failed(error) {
    render();
    if (open && !rows.size) nothing.textContent = error.message;
  }

  const refresh = () => document.hidden || load().catch(failed);
  load().catch(failed);
  document.addEventListener("visibilitychange", refresh, { signal });
  addEventListener("online", refresh, { signal });

  return {
    element: h("div", { class: "threads" }, search.element, list, nothing, more),
    update(thread) {
      if (!query || rows.has(thread.thread_id)) remember(thread);
      render();
    },
    remove(id) {
      rows.delete(id);
      render();
    },
    mark(id) {
      // The conversation that was left may have moved on since it last told of itself.
      if (marked && marked !== id) refresh();
      unread.delete(id);
      marked = id;
      render();
    },
  };
}

function label({ title, status, at, snippet, unread }) {
  const word = STATUSES[status];
  return [
    h(
      "span",
      { class: "about" },
      h("span", { class: "clipped" }, title || t("Conversation")),
      snippet && h("small", null, highlighted(snippet)),
    ),
    word && h("span", { class: `dot ${status}`, role: "img", "aria-label": word, title: word }),
    unread
      ? h("span", { class: "count", role: "img", "aria-label": t("{0} unread", unread) }, `${unread}`)
      : at && when(at),
  ];
}
