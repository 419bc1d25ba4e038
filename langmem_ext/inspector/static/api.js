// Talking to the server.

import { useEffect, useEvent, useRef, useState } from "./lib.js";

export async function call(action, args = {}) {
  const response = await fetch(`/api/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token"))}` },
    body: JSON.stringify(args),
  }).catch(() => {
    throw new Error("The inspector's server did not answer. Is `langmem-ext ui` still running?");
  });
  const body = await response.json().catch(() => ({}));
  if (response.ok) return body;
  throw Object.assign(new Error(body.error ?? `The server failed (${response.status}).`), { status: response.status });
}

export const refresh = () => dispatchEvent(new Event("changed"));

// An answer is kept with the question that it was for, so it can never be shown for another.
// It is asked again after each change, unless `live` is false, and also `every` so many seconds.
export function useAnswer(action, args, { live = true, every } = {}) {
  const question = JSON.stringify([action, args]);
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
      if (every) timer = setTimeout(again, 1000 * every);
    };
    call(action, args).then((data) => settle({ data }), (error) => settle({ error }));
    return () => ((wanted = false), clearTimeout(timer));
  }, [question, round]);
  const mine = state.question === question ? state : {};
  return { data: mine.data, error: mine.error, busy: mine.round !== round, again };
}

// Makes one change at a time. An error stays until the next try.
export function useChange() {
  const [state, setState] = useState({});
  const running = useRef(false);
  async function run(action, args, done) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      const result = await call(action, args);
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
