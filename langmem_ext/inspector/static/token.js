// The operator's token. It is kept for this port, so that other tabs have it.

import { refresh } from "./lib.js";

let offer = Promise.resolve();
let refused = false;
const bearing = (token) => ({ Authorization: `Bearer ${encodeURIComponent(token)}` });

export const credentials = async () => (await offer, bearing(localStorage.getItem("token")));
export const wasRefused = () => refused;

// A token replaces the one that is kept only once the server takes it, so an old link does no harm.
export function offerToken(given) {
  const token = given.trim().replace(/^.*token=/, "").replace(/&.*/, "");
  offer = fetch("/inspection/tenants", { headers: bearing(token) })
    .catch(() => ({}))
    .then(({ ok, status }) => {
      refused = status === 401;
      if (ok || !(refused || localStorage.getItem("token"))) localStorage.setItem("token", token);
      refresh();
    });
}
