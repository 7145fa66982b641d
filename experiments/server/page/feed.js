import { call } from "./api.js";
import { action, byId, goTo, steadily } from "./elements.js";

const PAGE = 20;

/**
 * A list with the newest first, which loads a page at a time and never rebuilds a card.
 * `build(item)` gives `{element, update(item)}`.
 */
export class Feed {
  cards = new Map();
  #oldest = null;

  constructor(route, list, olderButton, build) {
    Object.assign(this, { route, list, olderButton, build });
    olderButton.onclick = action(olderButton, byId("problem"), async () => {
      const [first] = await this.#loadOlder();
      if (first) goTo(this.cards.get(first.id).element);
    });
  }

  /** Adds what is new above, however much that is. */
  async refresh() {
    if (this.#oldest === null) return this.#loadOlder();
    const items = [];
    for (let more = true; more; ) {
      const page = await this.#page(items.at(-1)?.id);
      items.push(...page);
      more = page.length === PAGE && !page.some(({ id }) => this.cards.has(id));
    }
    steadily(() => {
      let previous = null;
      for (const item of items) {
        const element = this.#show(item);
        if (!element.isConnected) previous ? previous.after(element) : this.list.prepend(element);
        previous = element;
      }
    });
  }

  /** Goes to an item's card, loading older pages until it is there. */
  async reveal(id) {
    if (!this.cards.has(id)) await this.refresh();
    while (!this.cards.has(id) && !this.olderButton.hidden) await this.#loadOlder();
    if (this.cards.has(id)) goTo(this.cards.get(id).element);
  }

  async #loadOlder() {
    const asked = this.#oldest;
    const items = await this.#page(asked);
    this.list.append(...items.map((item) => this.#show(item)).filter((one) => !one.isConnected));
    if (asked === this.#oldest) {
      this.#oldest = items.at(-1)?.id ?? asked;
      this.olderButton.hidden = items.length < PAGE;
    }
    return items;
  }

  #page(before) {
    return call(`${this.route}?last=${PAGE}${before ? `&before=${encodeURIComponent(before)}` : ""}`);
  }

  #show(item) {
    if (!this.cards.has(item.id)) this.cards.set(item.id, this.build(item));
    const card = this.cards.get(item.id);
    card.update(item);
    return card.element;
  }
}
