// The part of a conversation that a search has matched.

import { h } from "../base/dom.js";

export function highlighted({ parts }) {
  return parts.map(({ text, match }) => (match ? h("mark", null, text) : text));
}

export function snippet(found) {
  return h("p", { class: "snippet", dir: "auto" }, highlighted(found));
}
