// Back and Forward return to where a view was scrolled, once it has loaded again.

import { useLayoutEffect, useRef } from "./lib.js";

const positions = new Map();
let visit;
let restoring = false;

// It is added before the route's own listener, so it sees the view that is being left.
addEventListener("hashchange", () => restoring || positions.set(visit, document.querySelector("main").scrollTop));

export const isReturning = () => positions.has(visit);

// A new `place` starts at the top. Any other change of the `route` leaves the view where it is.
export function useScrollKept(main, route, place) {
  const last = useRef();
  useLayoutEffect(() => {
    if (!history.state?.visit) history.replaceState({ visit: crypto.randomUUID() }, "");
    visit = history.state.visit;
    const [element, moved] = [main.current, place !== last.current];
    last.current = place;
    restoring = isReturning();
    if (!restoring) return void (moved && element.scrollTo(0, 0));
    const observer = new MutationObserver(restore);
    function restore() {
      element.scrollTo(0, positions.get(visit));
      restoring = Boolean(element.querySelector(".loading"));
      if (!restoring) observer.disconnect();
    }
    observer.observe(element, { childList: true, subtree: true });
    restore();
    return () => observer.disconnect();
  }, [route]);
}
