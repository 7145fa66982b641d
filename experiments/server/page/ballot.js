import { make, set } from "./elements.js";

function seatRow(id, votes, preset) {
  const choices = make("span.choices", votes.map((vote) => {
    const radio = { type: "radio", name: id, value: vote, required: true, checked: vote === preset };
    return make("label", set(make("input"), radio), vote);
  }));
  return make("div.row", make("span", id), set(choices, { role: "radiogroup", ariaLabel: id }));
}

/** The part of a form that says where votes come from: the page, or one of the model `servers`. */
export function ballotFields(servers, votes, preset) {
  const source = make("select", new Option("This page", ""),
    servers.map((url) => new Option(`Models at ${new URL(url).host}`, url)));
  const model = set(make("input"), { maxLength: 200, placeholder: "default", disabled: true });
  const seats = set(make("fieldset.seats"), { ariaLabel: "Votes" });
  source.onchange = () => {
    model.disabled = !source.value;
    seats.hidden = seats.disabled = !!source.value;
  };
  const fields = make("div.fields", make("label", "Votes come from", source), make("label", "Model", model));
  return {
    element: make("div.stack", servers.length > 0 && fields, seats),
    seat: (ids) => seats.replaceChildren(...ids.map((id) => seatRow(id, votes, preset))),
    model: () => (source.value && model.value.trim()) || null,
    body: () => source.value
      ? { use_models: true, base_url: source.value }
      : { votes: Object.fromEntries(new FormData(seats.form)) },
  };
}
