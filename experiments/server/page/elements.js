// Everything on the page is built here from text nodes, so that nobody's words become markup.

export const byId = (id) => document.getElementById(id);
export const words = (name) => name.replaceAll("_", " ");
export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** `make("p.quiet", "text")`. Children that are null or false are left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const set = Object.assign;

/** Leaves text that is the same alone, so that a selection survives and nothing is read out twice. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function badge(outcome, element = make("span.badge")) {
  write(element, words(outcome));
  element.dataset.outcome = outcome;
  return element;
}

/** Text, or nested names and text, as a list. */
export function facts(value) {
  if (typeof value === "string") return value;
  return make("dl", Object.entries(value).map(([name, item]) =>
    make("div", make("dt", name), make("dd", facts(item)))));
}

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export function enable(button, enabled) {
  button.ariaDisabled = String(!enabled);
}

/** An event handler that runs `work` once at a time, and reports its failure in `problem`. */
export function action(button, problem, work) {
  return async (event) => {
    event.preventDefault();
    if (button.ariaBusy === "true" || button.ariaDisabled === "true") return;
    problem.textContent = "";
    button.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      button.ariaBusy = "false";
    }
  };
}

/** Makes a change, and scrolls so that what the user is at stays where it is on the screen. */
export function steadily(change) {
  const onScreen = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const pointedAt = [...document.querySelectorAll("main :hover")].reverse();
  const focused = document.querySelectorAll("main :focus");
  const cards = scrollY > 0 ? document.querySelectorAll("main .card") : [];
  const anchor = [...pointedAt, ...focused, ...cards].find((one) => one.closest(".card") && onScreen(one));
  const before = anchor?.getBoundingClientRect().top;
  change();
  if (anchor?.checkVisibility()) scrollBy(0, anchor.getBoundingClientRect().top - before);
}

/** Brings a card to the top of the screen, and gives it the focus. */
export function goTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "start" });
}
