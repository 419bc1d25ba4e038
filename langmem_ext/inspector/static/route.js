// The address holds all that says where the operator is, so links, Back and reload keep the place.

import { useEvent, useState } from "./lib.js";

const OF_SPACE = ["tenant", "space", "shared", "scope"];
const pick = (from, names) => Object.fromEntries(names.map((name) => [name, from[name]]));
const parsed = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

export const here = () => parsed(location.hash);

function address(route) {
  const given = Object.entries(route).filter(([, value]) => value != null && value !== "" && value !== false);
  return `#${new URLSearchParams(given)}`;
}

// Three kinds of link: within this view, to another view of this space, and out of it.
export const within = (changes) => address({ ...here(), ...changes });
export const inSpace = (route) => address({ ...pick(here(), OF_SPACE), ...route });
export const inTenant = (route) => address({ tenant: here().tenant, ...route });
export const pageOf = (route) => Math.max(Number.parseInt(route.page) || 1, 1);
export const go = (link) => (location.hash = link);

// What the server needs to find the space that is open, or the one that holds a record.
export const openSpace = () => pick(here(), OF_SPACE);
export const homeOf = (record) => ({ tenant: here().tenant, ...pick(record, ["space", "shared", "scope"]) });

// A token is taken out of the address at once. It is kept for this port, so that other tabs have it.
export function keepToken(token) {
  localStorage.setItem("token", token.trim().replace(/^.*token=/, ""));
  dispatchEvent(new Event("changed"));
}

function takeToken(before) {
  const { token, ...rest } = here();
  if (!token) return;
  history.replaceState(null, "", address(Object.keys(rest).length ? rest : before));
  keepToken(token);
}

export function useRoute() {
  const [route, setRoute] = useState(() => (takeToken({}), here()));
  useEvent("hashchange", () => (takeToken(route), setRoute(here())));
  return route;
}
