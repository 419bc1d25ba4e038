// Talking to the HTTP API, which /openapi.json describes.

import { refresh, useEffect, useEvent, useRef, useState } from "./lib.js";
import { credentials } from "./token.js";

const STOPPED = "The inspector's server did not answer. Is `langmem-ext ui` still running?";

// An `endpoint` is such as "GET /records/{id}". Arguments other than `id` and `body` go in the query.
export async function call(endpoint, { id, body, ...rest } = {}) {
  const [method, path] = endpoint.split(" ");
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value != null));
  const headers = { ...(await credentials()), "Content-Type": "application/json" };
  const stopped = () => Promise.reject(new Error(STOPPED));
  const address = `${path.replace("{id}", encodeURIComponent(id))}?${query}`;
  const response = await fetch(address, { method, headers, body: body && JSON.stringify(body) }).catch(stopped);
  if (response.ok) return (response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob()).catch(stopped);
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (${response.status}).`), { status: response.status });
}

// An answer is kept with the question that it was for, so it can never be shown for another.
// It is asked again after each change, unless `live` is false, and after the seconds that `every` gives for it.
export function useAnswer(endpoint, args, { live = true, every } = {}) {
  const question = JSON.stringify([endpoint, args]);
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const again = () => setRound((number) => number + 1);
  useEvent("changed", () => (live || state.error) && again());
  useEffect(() => {
    let wanted = true;
    let timer;
    const settle = (outcome) => {
      if (!wanted) return;
      setState({ question, round, ...outcome });
      const seconds = every?.(outcome.data);
      if (seconds) timer = setTimeout(again, 1000 * seconds);
    };
    call(endpoint, args).then((data) => settle({ data }), (error) => settle({ error }));
    return () => ((wanted = false), clearTimeout(timer));
  }, [question, round]);
  const mine = state.question === question ? state : {};
  return { data: mine.data, error: mine.error, busy: mine.round !== round, again };
}

// Makes one change at a time. An error stays until the next try.
export function useChange() {
  const [state, setState] = useState({});
  const running = useRef(false);
  async function run(endpoint, args, done) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      const result = await call(endpoint, args);
      setState({});
      done?.(result);
    } catch (error) {
      setState({ error });
    }
    running.current = false;
    refresh();
  }
  return { ...state, run };
}

// What has been typed and not saved. It outlives its form, and leaving the page asks first.
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export function useDraft(...place) {
  const key = JSON.stringify(place);
  const [, redraw] = useState();
  const set = (draft) => (draft ? drafts.set(key, draft) : drafts.delete(key), redraw({}));
  return [drafts.get(key), set];
}
