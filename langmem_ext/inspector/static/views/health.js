// The queue of background work, and what it has cost.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Facts, Loaded } from "../parts.js";
import { count, duration, number } from "../words.js";

export function Usage({ usage }) {
  const rows = { "Model calls": number(usage.calls), "Input tokens": number(usage.input_tokens), "Output tokens": number(usage.output_tokens) };
  return html`<section class="case"><h2>Background model use</h2><${Facts} rows=${rows} /></section>`;
}

function report(health) {
  const failing = health.jobs_failing;
  const queue = {
    "Jobs waiting": number(health.jobs_queued),
    "The oldest has waited": health.jobs_queued > 0 && duration(health.oldest_job_seconds),
    "Jobs failing": number(failing.length),
    "Passages to encode": number(health.passages_to_encode),
  };
  const database = {
    Where: health.database, Format: health.format, Encoder: health.encoder, Users: number(health.users),
    "Shared spaces": number(health.shared_spaces), "Checkpointed threads": number(health.checkpointed_threads),
    "Tenants not fully copied": health.unfinished_copies.join(", "),
  };
  return html`
    <section class="case">
      <h2>Queue</h2>
      <${Facts} rows=${queue} />
      ${failing.slice(0, 20).map((job) => html`
        <p class="problem">A job to ${job.kind} for <bdi>${job.space}</bdi> has failed ${count(job.attempts, "time")}: ${job.error}</p>`)}
      ${failing.length > 20 && html`<p>${number(failing.length - 20)} more are listed by <code>langmem-ext status</code>.</p>`}
      ${health.jobs_queued > 0 && html`<p><small>Jobs are run by your agent's process, or by <code>langmem-ext maintain --model</code>.</small></p>`}
    </section>
    <${Usage} usage=${health.usage} />
    <section class="case"><h2>Database</h2><${Facts} rows=${database} /></section>`;
}

export function Health({ route }) {
  const answer = useAnswer("GET /inspection/health", { tenant_id: route.tenant }, { every: () => 10 });
  return html`<h1>Health</h1><${Loaded} answer=${answer}>${report}<//>`;
}
