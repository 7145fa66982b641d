const READ_TIMEOUT_MS = 120_000;
export const UNREACHABLE = "The server cannot be reached.";

// The token stays in this tab's memory: no cookie for another site to ride on, nothing on disk.
export const session = Object.assign(new EventTarget(), { member: null, token: null });

export function setSession(member, token, ended = false) {
  Object.assign(session, { member, token });
  session.dispatchEvent(new CustomEvent("change", { detail: { ended } }));
}

/** Calls a route, with POST if there is a body. A refusal is thrown with the server's reason. */
export async function request(route, { body, token = session.token } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  // fetch refuses a URL with a password in it, which a relative one would inherit from the page.
  const url = new URL(`coach/api/${route}`, location.origin + location.pathname);
  const how = body
    ? { method: "POST", body: JSON.stringify(body) }
    : { signal: AbortSignal.timeout(READ_TIMEOUT_MS) };
  const reply = await fetch(url, { headers, ...how }).catch(() => null);
  if (reply?.ok) return reply;
  if (reply?.status === 401 && token && token === session.token) setSession(null, null, true);
  throw Object.assign(new Error(await reasonFor(reply)), { status: reply?.status });
}

export const call = async (route, options) => (await request(route, options)).json();

async function reasonFor(reply) {
  const { detail } = (await reply?.json().catch(() => null)) ?? {};
  if (Array.isArray(detail)) {
    return detail.map(({ loc, msg }) => [...loc.slice(1), msg].join(": ")).join("; ");
  }
  // A proxy answers so for a server that is down.
  if (!detail && (!reply || reply.status > 501)) return UNREACHABLE;
  return detail ?? `The server refused that (HTTP ${reply.status}).`;
}
