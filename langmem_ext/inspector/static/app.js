// The frame: the top bar, the open view, and the record beside it.

import { useAnswer } from "./api.js";
import { html, refresh, render, useEffect, useLayoutEffect, useRef } from "./lib.js";
import { Badge, submitting } from "./parts.js";
import { go, inTenant, useRoute } from "./route.js";
import { useScrollKept } from "./scroll.js";
import { offerToken, wasRefused } from "./token.js";
import { Directory } from "./views/directory.js";
import { Health } from "./views/health.js";
import { RecordPanel } from "./views/record.js";
import { AllReviews } from "./views/review.js";
import { SpaceView } from "./views/space.js";
import { number } from "./words.js";

const PAGES = { users: ["Users", Directory], review: ["Review", AllReviews], health: ["Health", Health] };

function TopBar({ route, page, tenants, counted }) {
  const waiting = new Map(counted.data);
  const cases = [...waiting].reduce((sum, [tenant, n]) => sum + (!route.tenant || tenant === route.tenant ? n : 0), 0);
  const option = (name) =>
    html`<option value=${name ?? ""}>${name ?? "All"}${name && waiting.has(name) && ` (${waiting.get(name)} to review)`}</option>`;
  const choose = (event) => go(inTenant({ tenant: event.target.value, view: page }));
  const skip = (event) => (event.preventDefault(), document.querySelector("main").focus());
  return html`
    <header id="top">
      <a class="skip" href="#" onClick=${skip}>Skip to the content</a>
      <strong>langmem-ext</strong>
      <nav aria-label="Pages">
        ${Object.entries(PAGES).map(([view, [title]]) => html`
          <a href=${inTenant({ view })} aria-current=${view === page && "page"}>
            ${title} ${view === "review" && (cases > 0 || counted.error) && html`<${Badge} tone="warn">${counted.error ? "unknown" : number(cases)}<//>`}
          </a>`)}
      </nav>
      ${tenants?.fixed && html`<span>Tenant <bdi>${tenants.fixed}</bdi></span>`}
      ${tenants && !tenants.fixed && (tenants.names.length > 0 || route.tenant) && html`
        <label>Tenant <select value=${route.tenant ?? ""} onChange=${choose}>${[...new Set([null, ...tenants.names, route.tenant ?? null])].map(option)}</select></label>`}
    </header>`;
}

function SignIn() {
  return html`
    <h1>A token is needed</h1>
    <p class="problem" role="alert">
      ${wasRefused() && "That token was not accepted. "}Open the address that <code>langmem-ext ui</code> printed, with its token. It makes a new one each time it starts.
    </p>
    <form class="row" onSubmit=${submitting((form) => offerToken(form.get("token")))}>
      <input name="token" type="password" required aria-label="The token or the address" placeholder="Or paste it here" />
      <button class="primary">Open</button>
    </form>`;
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
  const tenants = useAnswer("GET /inspection/tenants", {}).data;
  const counted = useAnswer("GET /inspection/waiting", {}, { every: () => 5 });
  const [locked, lost] = [counted.error?.status === 401, useRef(false)];
  useEffect(() => {
    if (lost.current && counted.data) refresh();
    lost.current = Boolean(counted.error);
  }, [counted.error]);
  const View = locked ? SignIn : page ? PAGES[page][1] : SpaceView;
  // Nothing that a view holds can outlive the tenant or the space that it is about.
  const owner = JSON.stringify([route.tenant, route.space, route.shared, route.scope]);
  useFocusKept();
  useLayoutEffect(() => void (document.title = [route.space, route.view ?? page, "langmem-ext"].filter(Boolean).join(" · ")));
  useScrollKept(main, route, JSON.stringify([owner, route.view, route.page, route.after, route.thread, route.prompt]));
  return html`
    <${TopBar} route=${route} page=${page} tenants=${tenants} counted=${counted} />
    ${counted.error && !locked && html`<p id="lost" class="problem" role="alert">${counted.error.message} What is shown may be out of date.</p>`}
    <div id="columns" key=${owner}>
      <main ref=${main} tabindex="-1"><${View} route=${route} tenants=${tenants} /></main>
      ${route.record && route.space && !locked && html`<${RecordPanel} key=${route.record} route=${route} />`}
    </div>`;
}

render(html`<${App} />`, document.body);
