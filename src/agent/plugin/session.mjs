// Reads OpenClaw's session store and transcripts, which outlive a crash of the gateway.
import { createOutboundPayloadPlan, projectOutboundPayloadPlanForDelivery } from "openclaw/plugin-sdk/channel-outbound";
import { isSilentReplyPayloadText } from "openclaw/plugin-sdk/reply-chunking";
import { readSessionTranscriptEvents } from "openclaw/plugin-sdk/session-transcript-runtime";
import { sanitizeAssistantVisibleText } from "openclaw/plugin-sdk/text-chunking";
import { ACCOUNT, config, relay, settings } from "./relay.mjs";

/**
 * @typedef {{type: string, text?: string, name?: string, arguments?: any}} Block
 * @typedef {object} Row A message in a transcript.
 * @property {string} role
 * @property {string | Block[]} [content]
 * @property {string} [stopReason]
 * @property {string} [provider]
 * @property {string} [idempotencyKey]
 * @property {{kind?: string, sourceTool?: string}} [provenance]
 * @property {{transport?: {messageId?: string}}} [__openclaw]
 */

// OpenClaw drops a message id that it has seen, and keeps the id in the transcript. So the id names the turn too.
const TURN_MARK = "#clawpost:";

// What OpenClaw says in the model's place, with no flag to tell it by.
const CANNED = [
  "I'm continuing your interrupted request now (the gateway has just restarted).",
  "I couldn’t confirm whether my previous reply reached this chat, so I won’t resend it automatically.",
  "I couldn't continue this session after a gateway restart.",
  "The tool run finished, but no final summary was produced.",
];

/** @param {{messageId: string, turn: string}} frame */
export const markedId = ({ messageId, turn }) => `${messageId}${TURN_MARK}${turn}`;

/** @param {unknown} id */
export const networkId = (id) => (id ? String(id).split(TURN_MARK)[0] : undefined);

/** @param {{channel: string, peer: string, session: string}} frame */
export function route({ channel, peer, session }) {
  const { routing } = relay.api.runtime.channel;
  const { agentId } = routing.resolveAgentRoute({ cfg: config(), channel, accountId: ACCOUNT, peer: { kind: "direct", id: peer } });
  return { agentId, sessionKey: `agent:${agentId}:${session}` };
}

/**
 * The channel of ours that a session belongs to, if any.
 * @param {string | null | undefined} sessionKey
 */
export const channelOf = (sessionKey) => settings.channels.find(({ id }) => id === sessionKey?.split(":")[2])?.id;

/** @param {string} sessionKey */
export const entryOf = (sessionKey) => relay.api.runtime.agent.session.getSessionEntry(scopeOf(sessionKey));

/**
 * Every row in the order written. The active branch is not enough: on resuming, OpenClaw 2026.8 leaves the input off it.
 * @param {string} sessionKey
 * @param {string} [sessionId]
 * @returns {Promise<Row[]>}
 */
export async function transcript(sessionKey, sessionId = entryOf(sessionKey)?.sessionId) {
  if (!sessionId) return [];
  const events = await readSessionTranscriptEvents({ ...scopeOf(sessionKey), sessionId });
  return events.flatMap((event) => (event.type === "message" ? [event.message] : []));
}

/**
 * The turn whose message a run answers, be it a run that resumes the turn or one that OpenClaw had queued.
 * @param {string} sessionKey
 * @param {string} [runId] Only some inputs name their run. Any other is taken for the session's newest.
 */
export async function turnOfRun(sessionKey, runId) {
  const inputs = (await transcript(sessionKey)).filter(isInput);
  const named = inputs.findLastIndex((row) => row.idempotencyKey === `${runId}:user`);
  return turnOf(inputs.slice(0, named < 0 ? undefined : named + 1).findLast((row) => !isResumption(row)));
}

/**
 * What the model did in a turn, resumptions included.
 * @param {string} sessionKey
 * @param {string} turn
 */
export async function recordOf(sessionKey, turn) {
  const rows = await transcript(sessionKey);
  const start = rows.findLastIndex((row) => turnOf(row) === turn);
  const rest = start < 0 ? [] : rows.slice(start + 1);
  const end = rest.findIndex((row) => isInput(row) && !isResumption(row));
  const own = end < 0 ? rest : rest.slice(0, end);
  const answers = own.filter(isAnswer);
  const text = answers.map(visibleText).find(Boolean) ?? "";
  return {
    calls: own.flatMap(blocksOf).filter((block) => block.type === "toolCall"),
    silent: answers.some(isSilence),
    payloads: projectOutboundPayloadPlanForDelivery(createOutboundPayloadPlan([{ text }])),
  };
}

/** @param {string} text */
export const isCanned = (text) => CANNED.some((start) => text.startsWith(start));

/** @param {Row} row */
export const isSilence = (row) => isAnswer(row) && isSilentReplyPayloadText(visibleText(row));

/** @param {Row} row */
export const textOf = (row) => blocksOf(row).flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");

/** @param {Row} row */
const visibleText = (row) => sanitizeAssistantVisibleText(textOf(row));

/**
 * OpenClaw files its own notices and copies of sent messages as assistant rows too.
 * @param {Row} row
 */
const isAnswer = (row) => row.role === "assistant" && row.provider !== "openclaw" && ["stop", "length"].includes(row.stopReason ?? "");

/**
 * What started a run, as opposed to OpenClaw's prompts within one.
 * @param {Row} row
 */
export const isInput = (row) => row.role === "user" && Boolean(row.idempotencyKey ?? row.provenance);

/** @param {Row | undefined} row */
const isResumption = (row) => row?.provenance?.sourceTool === "main_session_restart_recovery";

/** @param {Row | undefined} row */
const turnOf = (row) => row?.__openclaw?.transport?.messageId?.split(TURN_MARK).slice(1).at(-1);

/**
 * @param {Row} row
 * @returns {Block[]}
 */
const blocksOf = ({ content = [] }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/** @param {string} sessionKey */
const scopeOf = (sessionKey) => ({ agentId: sessionKey.split(":")[1], sessionKey });
