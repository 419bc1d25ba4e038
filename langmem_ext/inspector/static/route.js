// The address holds all that says where the operator is, so links, Back and reload keep the place.

import { useEvent, useState } from "./lib.js";
import { offerToken } from "./token.js";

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

// A link to the space that holds something. Only the operator narrows the scope, so a link never does.
export function toSpaceOf(held, route) {
  const open = here();
  const same = open.space === held.space && open.tenant === (held.tenant ?? undefined) && !open.shared && !held.shared;
  return address({ ...pick(held, ["tenant", "space", "shared"]), scope: same && (held.scope ?? open.scope) === open.scope && open.scope, ...route });
}

// What the server needs to find the space that holds a record, or the one that is open.
export const homeOf = ({ tenant, space, shared, scope }) => ({ tenant_id: tenant, ...(shared ? { shared: space } : { user_id: space, scope }) });
export const openSpace = () => homeOf(here());

// A token is taken out of the address at once.
function takeToken(before) {
  const { token, ...rest } = here();
  if (!token) return;
  history.replaceState(null, "", address(Object.keys(rest).length ? rest : before));
  offerToken(token);
}

export function useRoute() {
  const [route, setRoute] = useState(() => (takeToken({}), here()));
  useEvent("hashchange", () => (takeToken(route), setRoute(here())));
  return route;
}
