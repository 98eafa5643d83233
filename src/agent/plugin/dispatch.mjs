// Hands a turn to OpenClaw as an inbound message, and tells how it ended.
import { download } from "./files.mjs";
import { ACCOUNT, config, relay } from "./relay.mjs";
import { isSilence, markedId } from "./session.mjs";

/**
 * @import { ReplyPayload } from "openclaw/plugin-sdk/core"
 * @import { Ending, Turn } from "./turn.mjs"
 */

/**
 * @param {Turn} turn
 * @returns {Promise<Ending | undefined>} Nothing if the session was busy after all, and OpenClaw kept the message for later.
 */
export async function dispatch(turn) {
  const { channel } = turn.frame;
  const cfg = config();
  if (cfg.channels?.[channel]?.enabled === false) throw new Error(`channel ${channel} is disabled in OpenClaw`);
  /** Held to the end, since only then can an answer be told from OpenClaw's filler. @type {ReplyPayload[]} */
  const delivered = [];
  const stopWatching = relay.api.runtime.events.onAgentEvent(({ runId, stream, data }) => {
    if (stream === "lifecycle" && turn.runIds.has(runId) && (data.phase === "end" || data.phase === "error")) turn.lifecycle = data;
  });
  try {
    const result = await relay.api.runtime.channel.inbound.dispatch({
      cfg,
      channel,
      accountId: ACCOUNT,
      route: turn.route,
      ctxPayload: await inboundContext(turn),
      delivery: {
        deliver: async (payload, { kind }) => {
          delivered.push(kind === "tool" ? withoutText(payload) : payload);
          return { messageIds: [`${turn.frame.turn}:${delivered.length}`] };
        },
      },
      replyOptions: {
        abortSignal: turn.signal,
        sourceReplyDeliveryMode: "automatic",
        disableBlockStreaming: true,
        onAgentRunStart: (runId) => void turn.runIds.add(runId),
      },
    });
    return result.dispatched && result.dispatchResult.deferredToActiveRun ? undefined : ending(turn, delivered);
  } finally {
    stopWatching();
  }
}

/**
 * After NO_REPLY, OpenClaw 2026.9 asks the model again and insists on an answer. The first word stands.
 * @param {string} sessionKey
 * @param {import("./session.mjs").Row} row A row that is being added to that session.
 */
export function noteSilence(sessionKey, row) {
  const turn = relay.dispatching.get(sessionKey);
  if (turn?.runIds.size && isSilence(row)) turn.silent = true;
}

/**
 * @param {Turn} turn
 * @param {ReplyPayload[]} delivered
 * @returns {Ending}
 */
function ending({ runIds, lifecycle, silent }, delivered) {
  const usable = delivered.filter((payload) => !payload.isError);
  // A slash command answers without a run.
  if (runIds.size === 0 && usable.length > 0) return { outcome: "done", payloads: usable };
  const payloads = usable.filter((p) => !(p.isReasoning || p.isStatusNotice || p.isCompactionNotice || p.isFallbackNotice));
  const disposition = lifecycle?.terminalReply?.disposition;
  if (silent || disposition === "silent") return { outcome: "silent", payloads: payloads.map(withoutText) };
  if (lifecycle?.phase === "end" && !lifecycle.aborted) return { outcome: "done", payloads };
  const error = lifecycle?.error ?? delivered.find((payload) => payload.isError)?.text ?? "OpenClaw gave no answer";
  return { outcome: "error", error: String(error) };
}

/** @param {ReplyPayload} payload */
const withoutText = (payload) => ({ ...payload, text: undefined });

/** @param {Turn} turn */
async function inboundContext({ frame, route }) {
  const { channel, peer, threadId, owner, text } = frame;
  const to = `${channel}:${peer}`;
  const media = [];
  for (const file of frame.files ?? []) media.push(await download(file));
  return relay.api.runtime.channel.inbound.buildContext({
    channel,
    accountId: ACCOUNT,
    messageId: (frame.attempt ?? 1) > 1 ? markedId(frame) : frame.messageId,
    messageIdFull: markedId(frame),
    timestamp: frame.time,
    from: to,
    sender: frame.sender,
    conversation: { kind: "direct", id: peer, threadId },
    route: { agentId: route.agentId, accountId: ACCOUNT, routeSessionKey: route.sessionKey },
    reply: { to, replyToId: frame.replyToId, messageThreadId: threadId },
    message: { rawBody: text, commandBody: text, bodyForAgent: frame.prompt },
    media,
    access: { commands: { authorized: owner } },
    extra: { ...frame.extra, GroupSystemPrompt: relay.channels[channel]?.systemPrompt, CommandInterpretationSuppressed: !owner },
  });
}
