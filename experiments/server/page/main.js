// Signing in, the choice of view, and the refresh that keeps the page true.

import { UNREACHABLE, call, session, setSession } from "./api.js";
import { refreshBoardroom, showDecision } from "./boardroom.js";
import { dropClosedCards, refreshClosed, refreshOpen } from "./council.js";
import { action, byId, write } from "./elements.js";
import { refreshRuns } from "./runs.js";

const REFRESH_MS = 5000;
const VIEWS = new Map([
  ["open", refreshOpen], ["closed", refreshClosed], ["runs", refreshRuns], ["boardroom", refreshBoardroom],
]);
const running = new Set();
const failures = new Map();
let view = null;

const checkToken = async () => session.token && call("council/me").catch(() => null);

/** A failure is shown until the same job next works. A slow job holds up no other. */
async function attempt(job) {
  if (running.has(job)) return;
  running.add(job);
  try {
    await job();
    failures.delete(job);
    if (job === refreshOpen) forgetOutage();
  } catch (error) {
    failures.set(job, error.status === 401 ? "This server needs a valid token." : error.message);
  } finally {
    running.delete(job);
  }
  const current = [refreshOpen, VIEWS.get(view)].map((one) => failures.get(one)).filter(Boolean);
  write(byId("problem"), [...new Set(current)].join(" "));
}

function forgetOutage() {
  for (const problem of document.querySelectorAll(".problem")) {
    if (problem.textContent === UNREACHABLE) problem.textContent = "";
  }
}

function refresh() {
  for (const job of [checkToken, refreshOpen, VIEWS.get(view)]) attempt(job);
}

function showView() {
  const [name, decision] = location.hash.slice(1).split("/");
  const next = VIEWS.has(name) ? name : "open";
  if (next !== view) dropClosedCards();
  view = next;
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  }
  refresh();
  if (decision) attempt(() => showDecision(decodeURIComponent(decision)));
}

session.addEventListener("change", ({ detail: { ended } }) => {
  const signedIn = session.member !== null;
  const hadFocus = document.querySelector("header :focus");
  byId("token").value = "";
  write(byId("member"), session.member ?? "");
  byId("sign-in").hidden = signedIn;
  byId("signed-in").hidden = !signedIn;
  byId("token-ended").hidden = !ended;
  if (hadFocus) (signedIn ? document.querySelector("nav [aria-current]") : byId("token")).focus();
});

byId("sign-in").onsubmit = action(byId("sign-in").querySelector("button"), byId("token-problem"), async () => {
  // A header cannot carry other characters, and a pasted token often has some around it.
  const token = byId("token").value.replace(/[^!-~]/g, "") || "none";
  const { member } = await call("council/me", { token }).catch((error) => {
    throw error.status === 401 ? new Error("That is not a council member's current token.") : error;
  });
  setSession(member, token);
  refresh();
});
byId("token").oninput = () => write(byId("token-problem"), "");
byId("sign-out").onclick = () => setSession(null, null);
byId("sign-in-again").onclick = () => byId("token").focus();

addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(refresh, REFRESH_MS);
showView();
