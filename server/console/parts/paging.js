// Long lists, a page at a time, so that their length never slows the console down.

import { api } from "../base/api.js";
import { h } from "../base/dom.js";
import { t } from "../base/i18n.js";
import { button } from "./controls.js";

const PAGE_SIZE = 50;

export function pageOf(address, cursor, { limit = PAGE_SIZE, signal }) {
  const query = new URLSearchParams({ limit, ...(cursor && { cursor }) });
  return api.get(`${address}${address.includes("?") ? "&" : "?"}${query}`, { signal });
}

// A button that presses itself when it is scrolled into view. It starts hidden.
export function moreButton(label, load) {
  const more = button(label, load, { kind: "quiet more" });
  more.hidden = true;
  new IntersectionObserver((entries) => entries.at(-1).isIntersecting && more.click()).observe(more);
  return more;
}

// Resolves once the first page is there.
export async function pagedList(address, { row, empty, signal }) {
  const list = h("ul", { class: "rows" });
  const more = moreButton(t("Show more"), load);
  let cursor;

  async function load() {
    const page = await pageOf(address, cursor, { signal });
    list.append(...page.items.map(row));
    cursor = page.next;
    more.hidden = !cursor;
  }

  await load();
  // CSS shows `empty` whenever the list has no rows, also after the last has been removed.
  return h("div", null, list, empty, more);
}
