// What the plugin tells clawpost on connecting, and what it does with each frame from clawpost.
import { Link } from "./link.mjs";
import { SECRET_KEYS, config, describe, relay } from "./relay.mjs";
import { route } from "./session.mjs";
import { Turn } from "./turn.mjs";

const NOT_RUNNING = "clawpost is not running: start it with `clawpost run`";
const NOT_SET_UP = "clawpost has no such channel: run `clawpost setup`";

/** @import { Frame } from "./link.mjs" */

export function createLink() {
  /** The turns that clawpost has not named on this connection. @type {Set<string>} */
  let unnamed = new Set();
  let refusal = "";

  /** @type {Record<string, (frame: any) => void>} */
  const handlers = {
    state({ channels, policy }) {
      Object.assign(relay, { channels, policy });
      showState();
    },
    turn(frame) {
      unnamed.delete(frame.turn);
      try {
        if (!relay.turns.has(frame.turn)) void new Turn(frame).see();
      } catch (error) {
        // With several agents, OpenClaw has no route for a sender that no binding covers.
        void relay.link.request({ type: "end", turn: frame.turn, outcome: "error", error: describe(error) }).catch(describe);
      }
    },
    ready() {
      for (const id of unnamed) relay.turns.get(id)?.cancel();
    },
    cancel: ({ turn }) => relay.turns.get(turn)?.cancel(),
    event(frame) {
      try {
        relay.api.runtime.system.enqueueSystemEvent(frame.text, { sessionKey: route(frame).sessionKey, contextKey: frame.key });
      } catch (error) {
        relay.api.logger.warn(`clawpost: an event was dropped: ${describe(error)}`);
      }
    },
    refused({ message }) {
      refusal = `clawpost refused the link: ${message}`;
    },
  };

  return new Link({
    path: () => relay.settings.link,
    hello,
    opened() {
      unnamed = new Set(relay.turns.keys());
      refusal = "";
    },
    frame: (frame) => handlers[frame.type]?.(frame),
    closed() {
      for (const show of relay.started.values()) show({ connected: false, error: refusal || NOT_RUNNING });
    },
  });
}

/**
 * Keeps the link open until the returned function is called. With no channel started, mail waits in clawpost.
 * @param {string} holder
 * @param {(state: import("./relay.mjs").ChannelState) => void} show
 */
export function holdLink(holder, show) {
  relay.started.set(holder, show);
  if (relay.link.isReady) showState();
  relay.link.open();
  return () => {
    if (relay.started.get(holder) === show) relay.started.delete(holder);
    if (relay.started.size === 0) relay.link.close();
  };
}

function showState() {
  for (const [id, show] of relay.started) show(relay.channels[id] ?? { connected: false, error: NOT_SET_UP });
}

/** @returns {Frame} */
function hello() {
  const cfg = config();
  const secrets = relay.settings.channels.map(({ id }) => [
    id,
    SECRET_KEYS.map((key) => cfg.channels?.[id]?.[key]).find((value) => typeof value === "string"),
  ]);
  const agents = Object.values(cfg.agents?.entries ?? {});
  return {
    type: "hello",
    link: 1,
    boot: relay.boot,
    name: `openclaw ${relay.api.runtime.version}`,
    plugin: relay.settings.build,
    owners: (cfg.commands?.ownerAllowFrom ?? []).map(String),
    workspaceOnly: cfg.tools?.fs?.workspaceOnly === true && agents.every((agent) => agent.tools?.fs?.workspaceOnly !== false),
    secrets: Object.fromEntries(secrets),
  };
}
