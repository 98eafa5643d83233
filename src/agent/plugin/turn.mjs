// One turn, from clawpost's `turn` frame to its `end`.
import { setTimeout as sleep } from "node:timers/promises";
import { abortAgentHarnessRun, resolveActiveEmbeddedRunSessionId } from "openclaw/plugin-sdk/agent-harness-runtime";
import { dispatch } from "./dispatch.mjs";
import { agentAccess, load, post } from "./files.mjs";
import { describe, relay } from "./relay.mjs";
import { channelOf, entryOf, isCanned, recordOf, route, turnOfRun } from "./session.mjs";

const POLL_MS = 250;
// How long a new turn waits for OpenClaw to resume an older one, which it may never do.
const RESUME_PATIENCE_MS = 60_000;

/**
 * @import { ReplyPayload } from "openclaw/plugin-sdk/core"
 * @import { Loaded, Stored } from "./files.mjs"
 *
 * @typedef {object} TurnFrame See docs/link.md.
 * @property {string} turn
 * @property {string} channel
 * @property {string} session
 * @property {string} peer
 * @property {string} [threadId]
 * @property {string} messageId
 * @property {string} [replyToId]
 * @property {number} [attempt]
 * @property {number} time
 * @property {{id: string, name?: string}} sender
 * @property {boolean} owner
 * @property {string} text
 * @property {string} prompt
 * @property {Stored[]} [files]
 * @property {Record<string, unknown>} [extra]
 * @property {number} replies
 * @property {string} [givenTo]
 *
 * @typedef {{outcome: "done" | "silent" | "error" | "lost", error?: string, payloads?: ReplyPayload[]}} Ending
 */

/**
 * The turn that a run works for. `detached` means that OpenClaw started the run by itself, outside our dispatch.
 * `over` means that clawpost has given that turn up, or has its answer.
 * @param {string | null | undefined} sessionKey
 * @param {string} [runId]
 * @returns {Promise<{turn?: Turn, detached?: boolean, over?: boolean}>}
 */
export async function turnBehind(sessionKey, runId) {
  if (!sessionKey || !channelOf(sessionKey)) return {};
  const live = relay.dispatching.get(sessionKey);
  if (live && (!runId || live.runIds.has(runId))) return { turn: live, over: live.signal.aborted };
  const id = await turnOfRun(sessionKey, runId);
  if (!id) return {};
  const turn = relay.turns.get(id);
  return { turn, detached: true, over: !turn && relay.link.isReady };
}

export class Turn {
  /** The runs that our dispatch started. @type {Set<string>} */
  runIds = new Set();
  /** The data of the last lifecycle event that ended one of them. @type {Record<string, any> | undefined} */
  lifecycle;
  /** The model has answered NO_REPLY. */
  silent = false;
  #cancel = new AbortController();
  signal = this.#cancel.signal;
  #toolRan = false;
  /** @type {Promise<unknown> | undefined} */
  #toolNoted;
  /** @type {Promise<unknown>} */
  #lastReply = Promise.resolve();
  #replies;

  /** @param {TurnFrame} frame */
  constructor(frame) {
    this.frame = frame;
    this.route = route(frame);
    this.#replies = frame.replies;
  }

  /** Sees the turn through to its end. */
  async see() {
    const { turn } = this.frame;
    relay.turns.set(turn, this);
    try {
      const ending = await this.#answer().catch((error) => ({ outcome: "error", error: describe(error) }));
      await this.#lastReply;
      if (!this.signal.aborted) await relay.link.request({ type: "end", turn, ...ending, toolRan: this.#toolRan });
    } catch (error) {
      relay.api.logger.warn(`clawpost: the end of turn ${turn} was refused: ${describe(error)}`);
    } finally {
      relay.turns.delete(turn);
    }
  }

  cancel() {
    const { sessionKey } = this.route;
    relay.turns.delete(this.frame.turn);
    this.#cancel.abort();
    // The signal stops a run of our own dispatch, but not one that OpenClaw resumed.
    void turnOfRun(sessionKey).then((id) => {
      const sessionId = resolveActiveEmbeddedRunSessionId(sessionKey);
      if (sessionId && id === this.frame.turn) abortAgentHarnessRun(sessionId);
    }, describe);
  }

  /** Tells clawpost, once, that this turn must not run again. */
  noteTool() {
    this.#toolRan = true;
    return (this.#toolNoted ??= relay.link.request({ type: "tool", turn: this.frame.turn }).catch(describe));
  }

  /**
   * @param {string} text
   * @param {Loaded[]} files
   * @param {boolean} [last] Ends the turn too, so that no crash leaves it open with its answer sent.
   */
  reply(text, files, last) {
    // One at a time, so that a refused reply leaves no gap in the indexes.
    const stored = this.#lastReply.then(async () => {
      this.signal.throwIfAborted();
      const result = await post({ type: "reply", turn: this.frame.turn, index: this.#replies, text, last }, files);
      // A blank reply is not stored, and takes no index.
      if (result.messageId) this.#replies++;
      return result;
    });
    this.#lastReply = stored.catch(describe);
    return stored;
  }

  async #answer() {
    const { givenTo = relay.boot } = this.frame;
    const { payloads = [], ...ending } = givenTo === relay.boot ? await this.#run() : await this.#adopt();
    const text = payloads.flatMap((payload) => payload.text || []).filter((part) => !isCanned(part)).join("\n\n");
    const sources = new Set(payloads.flatMap((payload) => payload.mediaUrls ?? payload.mediaUrl ?? []));
    const files = await Promise.all([...sources].map((source) => load(source, agentAccess(this.route.agentId))));
    if (text || files.length > 0) await this.reply(text, files, true);
    return ending;
  }

  /** @returns {Promise<Ending>} */
  async #run() {
    const { sessionKey } = this.route;
    await relay.link.ready();
    // OpenClaw would fold this message into a run that is still going.
    const patience = Date.now() + RESUME_PATIENCE_MS;
    await this.#waitWhile(() => relay.dispatching.has(sessionKey) || this.#isRunning() || (this.#isUnfinished() && Date.now() < patience));
    relay.dispatching.set(sessionKey, this);
    const ending = await dispatch(this).finally(() => relay.dispatching.delete(sessionKey));
    // A gateway that shuts down stops its runs, and resumes them when it is back.
    const interrupted = ending?.outcome === "error" && this.#isUnfinished() && entryOf(sessionKey)?.abortedLastRun;
    return ending && !interrupted ? ending : this.#adopt();
  }

  /**
   * Lets OpenClaw finish the turn, then takes the answer from the transcript.
   * @returns {Promise<Ending>}
   */
  async #adopt() {
    await this.#waitWhile(() => this.#isRunning() || this.#isUnfinished());
    const { calls, silent, payloads } = await recordOf(this.route.sessionKey, this.frame.turn);
    this.#toolRan ||= calls.length > 0;
    if (silent) return { outcome: "silent" };
    // A power cut can store the answer and not the end. Every other reply is a `send` of the message tool.
    const sends = calls.filter((call) => (call.arguments?.args ?? call.arguments)?.action === "send").length;
    if (this.#replies > sends) return { outcome: "done" };
    return payloads.length > 0 ? { outcome: "done", payloads } : { outcome: "lost" };
  }

  #isRunning() {
    return resolveActiveEmbeddedRunSessionId(this.route.sessionKey) !== undefined;
  }

  /** A session that a crash interrupted stays marked as running until OpenClaw has resumed it. */
  #isUnfinished() {
    return entryOf(this.route.sessionKey)?.status === "running";
  }

  /** @param {() => boolean} busy */
  async #waitWhile(busy) {
    while (busy()) await sleep(POLL_MS, undefined, { signal: this.signal, ref: false });
    this.signal.throwIfAborted();
  }
}
