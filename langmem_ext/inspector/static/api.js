// Talking to the server, for the space that is selected.

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", "/");
}

export const selected = { space: null, shared: false };

export async function call(action, args = {}) {
  const response = await fetch(`/api/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}` },
    body: JSON.stringify({ ...selected, ...args }),
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// Make a change, and have every part of the page show it.
export async function change(action, args) {
  const result = await call(action, args);
  dispatchEvent(new Event("changed"));
  return result;
}
