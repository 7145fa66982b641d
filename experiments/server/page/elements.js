// Everything on the page is built here from text nodes, so that nobody's words become markup.

export const byId = (id) => document.getElementById(id);
export const words = (name) => name.replaceAll("_", " ");
export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** `make("p.quiet", "text")`. Children that are null or false are left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export function badge(outcome) {
  const element = make("span.badge", words(outcome));
  element.dataset.outcome = outcome;
  return element;
}

/** Any JSON value as a nested list of names and values. */
export function facts(value, number = String) {
  if (typeof value === "number") return number(value);
  if (value === null || typeof value !== "object") return String(value);
  if (Object.keys(value).length === 0) return JSON.stringify(value);
  if (Array.isArray(value) && value.every((item) => typeof item === "number")) {
    return `[${value.map(number).join(", ")}]`;
  }
  return make("dl", Object.entries(value).map(([name, item]) =>
    make("div", make("dt", name), make("dd", facts(item, number)))));
}

export function reasons(deliberations = []) {
  return make("ul.reasons", deliberations.map(({ member_id, vote, rationale, error }) =>
    make("li", make("strong", member_id), " ", badge(vote), " ",
      error ? make("span.failed", `Failed: ${error}`) : make("span.quiet", rationale))));
}

/** An event handler that holds `control` disabled while it works and reports into `problem`. */
export function action(control, problem, work) {
  return async (event) => {
    event.preventDefault();
    // The second half of a double click could land on the next proposal, which has moved up.
    if (event.detail > 1) return;
    problem.textContent = "";
    control.disabled = true;
    try {
      await work();
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      control.disabled = false;
    }
  };
}
