// Finds the runs in which a notice of clawpost's is put before the model. A notice often quotes untrusted text.
//
// One is the hook's own run. OpenClaw also copies what that run said to the agent's next heartbeat, which has the
// owner's tools. The copy is taken back, and a heartbeat that may have come too soon for that counts as a notice.
import { consumeSelectedSystemEventEntries, peekSystemEventEntries } from "openclaw/plugin-sdk/infra-runtime";
import { buildAgentMainSessionKey } from "openclaw/plugin-sdk/routing";
import { config } from "./relay.mjs";
import { isInput, textOf, transcript } from "./session.mjs";

// Each hook runs in a session of its own, under a header that holds the hook's name.
const HOOK_SESSION = /^agent:([^:]+):(?:cron|hook):([^:]+)/;
const NOTICE_HEADER = /^Task: clawpost$/m;
const NOTICE_REPORT = /^Hook clawpost[ :]/;
const SWEEP_MS = 100;
const SWEEP_FOR_MS = 60 * 60_000;
const TOO_SOON_MS = 10_000;

/** The recent notices by job id, with the time of their last row. @type {Map<string, {agentId: string, at: number}>} */
const recent = new Map();
/** The sessions whose current run is a heartbeat that came too soon. @type {Set<string>} */
const suspect = new Set();

/**
 * @param {string} sessionKey
 * @param {string} [sessionId]
 */
export async function isNotice(sessionKey, sessionId) {
  if (!HOOK_SESSION.test(sessionKey)) return suspect.has(sessionKey);
  const input = (await transcript(sessionKey, sessionId)).find((row) => row.role === "user");
  // A run whose input cannot be found may be a notice too.
  return input === undefined || NOTICE_HEADER.test(textOf(input));
}

/**
 * @param {string} sessionKey
 * @param {import("./session.mjs").Row} row A row that is being added to that session.
 */
export function followNotices(sessionKey, row) {
  const now = Date.now();
  const [, agentId, job] = HOOK_SESSION.exec(sessionKey) ?? [];
  if (agentId && job) {
    if (!recent.has(job) && !(row.role === "user" && NOTICE_HEADER.test(textOf(row)))) return;
    if (recent.size === 0) setTimeout(sweep, SWEEP_MS).unref();
    recent.set(job, { agentId, at: now });
  } else if (row.provenance?.kind === "internal_system" && [...recent.values()].some(({ at }) => now - at < TOO_SOON_MS)) {
    suspect.add(sessionKey);
  } else if (isInput(row)) {
    suspect.delete(sessionKey);
  }
}

function sweep() {
  const { scope, mainKey } = config().session ?? {};
  for (const agentId of new Set([...recent.values()].map((notice) => notice.agentId))) {
    const main = scope === "global" ? "global" : buildAgentMainSessionKey({ agentId, mainKey });
    const copies = peekSystemEventEntries(main).filter(
      ({ text, contextKey }) => NOTICE_REPORT.test(text) || contextKey?.split(":").some((part) => recent.has(part)),
    );
    consumeSelectedSystemEventEntries(main, copies);
  }
  for (const [job, { at }] of recent) if (Date.now() - at > SWEEP_FOR_MS) recent.delete(job);
  if (recent.size > 0) setTimeout(sweep, SWEEP_MS).unref();
}
