/** Calls a route, with POST if there is a body. A refusal is thrown with the server's reason. */
export async function call(route, { body, token } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  // fetch refuses a URL with a password in it, which a relative one would inherit from the page.
  const url = new URL(`coach/api/${route}`, location.origin + location.pathname);
  const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server cannot be reached.")));
  if (reply.ok) return reply.json();
  const { detail } = await reply.json().catch(() => ({ detail: reply.statusText }));
  const faults = (list) => list.map(({ loc, msg }) => [...loc.slice(1), msg].join(": ")).join("; ");
  const error = new Error(Array.isArray(detail) ? faults(detail) : detail);
  throw Object.assign(error, { status: reply.status });
}
