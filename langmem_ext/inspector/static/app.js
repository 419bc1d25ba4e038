// The frame: the top bar, the open view, and the record beside it.

import { useAnswer } from "./api.js";
import { html, render, useLayoutEffect, useRef } from "./lib.js";
import { Badge } from "./parts.js";
import { go, inTenant, useRoute } from "./route.js";
import { Directory } from "./views/directory.js";
import { Health } from "./views/health.js";
import { RecordPanel } from "./views/record.js";
import { AllReviews } from "./views/review.js";
import { SpaceView } from "./views/space.js";
import { number } from "./words.js";

const PAGES = { users: ["Users", Directory], review: ["Review", AllReviews], health: ["Health", Health] };

function TopBar({ route, page }) {
  const tenants = useAnswer("tenants", {}, { live: false }).data;
  const waiting = new Map(useAnswer("waiting", {}, { every: 5 }).data);
  const cases = waiting.get(tenants?.fixed ?? route.tenant ?? null) ?? 0;
  const option = (name) =>
    html`<option value=${name ?? ""}>${name ?? "No tenant"}${waiting.has(name) && ` (${waiting.get(name)} to review)`}</option>`;
  const choose = (event) => go(inTenant({ tenant: event.target.value, view: page }));
  const skip = (event) => (event.preventDefault(), document.querySelector("main").focus());
  return html`
    <header id="top">
      <a class="skip" href="#" onClick=${skip}>Skip to the content</a>
      <strong>langmem-ext</strong>
      <nav aria-label="Pages">
        ${Object.entries(PAGES).map(([view, [title]]) => html`
          <a href=${inTenant({ view })} aria-current=${view === page && "page"}>
            ${title} ${view === "review" && cases > 0 && html`<${Badge} tone="warn">${number(cases)}<//>`}
          </a>`)}
      </nav>
      ${tenants?.fixed && html`<span>Tenant <bdi>${tenants.fixed}</bdi></span>`}
      ${tenants && !tenants.fixed && (tenants.names.length > 0 || route.tenant) && html`
        <label>Tenant <select value=${route.tenant ?? ""} onChange=${choose}>${[...new Set([null, ...tenants.names, route.tenant ?? null])].map(option)}</select></label>`}
    </header>`;
}

// When what had the focus is taken off the page, the focus goes to the region that it was in.
function useFocusKept() {
  useLayoutEffect(() => {
    let last, region;
    addEventListener("focusin", ({ target }) => ([last, region] = [target, target.closest("dialog, aside, main")]));
    const rescue = () => {
      if (!last || last.isConnected || document.activeElement !== document.body) return;
      (region?.isConnected ? region : document.querySelector("main")).focus({ preventScroll: true });
    };
    new MutationObserver(rescue).observe(document.body, { childList: true, subtree: true });
  }, []);
}

function App() {
  const route = useRoute();
  const main = useRef();
  const page = route.space ? null : Object.hasOwn(PAGES, route.view) ? route.view : "users";
  const View = page ? PAGES[page][1] : SpaceView;
  // Nothing that a view holds can outlive the tenant or the space that it is about.
  const owner = JSON.stringify([route.tenant, route.space, route.shared, route.scope]);
  useFocusKept();
  useLayoutEffect(() => void (document.title = [route.space, route.view ?? page, "langmem-ext"].filter(Boolean).join(" · ")));
  useLayoutEffect(() => main.current.scrollTo(0, 0), [owner, route.view, route.page, route.thread, route.prompt]);
  return html`
    <${TopBar} route=${route} page=${page} />
    <div id="columns" key=${owner}>
      <main ref=${main} tabindex="-1"><${View} route=${route} /></main>
      ${route.record && route.space && html`<${RecordPanel} key=${route.record} route=${route} />`}
    </div>`;
}

render(html`<${App} />`, document.body);
