// Applies clawpost's `policy` to every tool call. Unlike a per-turn tool list, this also holds in a resumed turn.
import { setTimeout as sleep } from "node:timers/promises";
import { isNotice } from "./notices.mjs";
import { ACCOUNT, address, relay } from "./relay.mjs";
import { channelOf, entryOf } from "./session.mjs";
import { turnBehind } from "./turn.mjs";

// These only find a tool or pass a call on, and the gate then sees the tool itself.
const TOOL_SEARCH = ["tool_search", "tool_describe", "tool_call"];
// Everybody's tools until clawpost has said otherwise.
const DEFAULT_TOOLS = ["message"];
const GUEST_ACTIONS = ["send", "react", "reactions"];
// A guest's `message` call may not choose another gateway, account or set of recipients.
const ELSEWHERE = /^(gateway|account|targets|channelIds)/i;
const TARGETS = ["target", "to", "channelId"];
// OpenClaw blocks a tool whose gate takes 15 s.
const PATIENCE_MS = 5000;

/**
 * @import { TurnFrame } from "./turn.mjs"
 * @typedef {{sessionKey?: string, sessionId?: string, runId?: string, requester?: {senderIsOwner?: boolean}}} Context
 */

/**
 * Why this call may not run, if it may not.
 * @param {string} tool
 * @param {Record<string, unknown>} params
 * @param {Context} ctx
 */
export async function objection(tool, params, { sessionKey = "", sessionId, runId, requester }) {
  if (TOOL_SEARCH.includes(tool)) return undefined;
  const refusal = `${tool} is not available in this conversation. Answer without it.`;
  const channel = channelOf(sessionKey);
  if (!channel) {
    if (await isNotice(sessionKey, sessionId)) return lists(relay.policy.hooks?.guest, tool) ? undefined : refusal;
    return lists(relay.policy[spawnedFrom(sessionKey) ?? ""]?.never, tool) ? refusal : undefined;
  }

  if (!relay.policy[channel]) await briefly(relay.link.ready());
  const { turn, over } = await turnBehind(sessionKey, runId);
  if (over || turn?.silent) return "This turn is over.";
  const policy = relay.policy[channel];
  if (lists(policy?.never, tool)) return refusal;
  const owner = policy && (turn?.frame.owner ?? requester?.senderIsOwner);
  if (!owner) {
    const allowed = policy?.guest ?? DEFAULT_TOOLS;
    if (!lists(allowed, tool) || lists(policy?.ownerOnly, tool)) return refusal;
    if (tool === "message" && !allowed.includes("*") && !staysIn(channel, turn?.frame, params)) {
      return "Here, message can only send and react in this conversation. Name no other channel, target or thread.";
    }
  }
  // While clawpost is away the turn goes on, and the transcript is the record that a tool ran.
  const noted = turn?.noteTool();
  if (noted && relay.link.isReady) await briefly(noted);
  return undefined;
}

/**
 * @param {string} channel
 * @param {TurnFrame | undefined} turn
 * @param {Record<string, unknown>} params
 */
function staysIn(channel, turn, params) {
  const given = Object.entries(params).filter(([, value]) => String(value ?? "") !== "");
  return (
    GUEST_ACTIONS.includes(String(params.action)) &&
    given.every(([name, value]) => {
      // OpenClaw reads snake_case names too.
      const key = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
      if (TARGETS.includes(key)) return address(channel, String(value)) === turn?.peer;
      if (key === "threadId") return String(value) === turn?.threadId;
      if (key === "channel") return value === channel;
      return key === "accountId" ? value === ACCOUNT : !ELSEWHERE.test(key);
    })
  );
}

/**
 * The channel of ours that a sub-agent descends from, if any.
 * @param {string} sessionKey
 * @returns {string | undefined}
 */
function spawnedFrom(sessionKey) {
  const parent = sessionKey.includes(":subagent:") ? entryOf(sessionKey)?.spawnedBy : undefined;
  return parent && (channelOf(parent) ?? spawnedFrom(parent));
}

/**
 * @param {string[] | undefined} names
 * @param {string} tool
 */
const lists = (names = [], tool) => names.some((name) => (name.endsWith("*") ? tool.startsWith(name.slice(0, -1)) : tool === name));

/** @param {Promise<unknown>} promise */
const briefly = (promise) => Promise.race([promise, sleep(PATIENCE_MS, undefined, { ref: false })]);
