// What OpenClaw sends, or asks of a network, apart from a turn's answer.
import { createHash, randomUUID } from "node:crypto";
import { load, post } from "./files.mjs";
import { address, relay } from "./relay.mjs";
import { channelOf, isCanned, networkId } from "./session.mjs";
import { turnBehind } from "./turn.mjs";

/**
 * @import { ChannelMessageActionContext, ChannelOutboundContext } from "openclaw/plugin-sdk/channel-contract"
 * @typedef {{sessionKey?: string | null, senderIsOwner?: boolean}} Caller
 */

/**
 * A heartbeat, cron or hook delivery.
 * @param {string} channel
 * @param {ChannelOutboundContext} ctx
 */
export async function deliver(channel, ctx) {
  const { to, text, mediaUrl, deliveryQueueId = randomUUID() } = ctx;
  if (isCanned(text)) return { channel, messageId: "dropped" };
  // OpenClaw repeats a queued delivery under the same id, which all its parts share.
  const key = `${deliveryQueueId}:${createHash("sha256").update(`${mediaUrl}\n${text}`).digest("base64url")}`;
  const request = { type: "send", key, channel, to: address(channel, to), threadId: ctx.threadId?.toString(), replyToId: networkId(ctx.replyToId), text };
  return { channel, ...(await post(request, mediaUrl ? [await load(mediaUrl, ctx)] : [])) };
}

/**
 * The `message` tool. Handled here rather than as a delivery, because only here does OpenClaw name the session.
 * @param {string} channel
 * @param {ChannelMessageActionContext} ctx
 */
export async function act(channel, ctx) {
  const params = /** @type {Record<string, any>} */ (ctx.params);
  const key = params.idempotencyKey ?? randomUUID();
  if (ctx.action !== "send") {
    const messageId = networkId(params.messageId ?? params.message_id ?? ctx.toolContext?.currentMessageId);
    return call(ctx, { key, channel, tool: ctx.action, args: { messageId, emoji: params.emoji, remove: params.remove } });
  }
  const turn = await turnOf(ctx);
  const to = address(channel, params.to);
  const threadId = params.threadId?.toString();
  const text = params.message ?? "";
  const sources = new Set([params.mediaUrls ?? params.media ?? []].flat());
  const files = await Promise.all([...sources].map((source) => load(source, ctx)));
  const own = turn?.frame;
  if (turn && own?.channel === channel && own.peer === to && (threadId ?? own.threadId) === own.threadId) {
    return toolResult({ ok: true, ...(await turn.reply(text, files)) });
  }
  // OpenClaw fills in the turn's own message as the parent, which has no meaning in another conversation.
  const replyToId = params.replyTo === ctx.toolContext?.currentMessageId ? undefined : params.replyTo;
  const request = { type: "send", key, channel, to, threadId, replyToId, text, turn: own?.turn };
  return toolResult({ ok: true, ...(await post(request, files)) });
}

/**
 * One of a channel's own tools.
 * @param {Caller} caller
 * @param {{key: string, channel: string, tool: string, args: unknown}} request
 */
export async function call(caller, request) {
  const turn = (await turnOf(caller))?.frame;
  const key = `${turn?.turn ?? caller.sessionKey}:${request.key}`;
  return toolResult(await relay.link.request({ ...request, type: "call", key, turn: turn?.turn, owner: turn?.owner ?? caller.senderIsOwner === true }));
}

/** @param {Caller} caller */
async function turnOf({ sessionKey, senderIsOwner }) {
  if (!channelOf(sessionKey)) return undefined;
  await relay.link.ready();
  const { turn, over } = await turnBehind(sessionKey);
  if (over || (!turn && !senderIsOwner)) throw new Error("clawpost has no open turn in this conversation");
  return turn;
}

/** @param {unknown} details */
const toolResult = (details) => ({ content: [{ type: /** @type {const} */ ("text"), text: JSON.stringify(details ?? null) }], details });
