// What the plugin's parts share: the settings that clawpost wrote, and the live state.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

/**
 * @import { OpenClawPluginApi } from "openclaw/plugin-sdk/core"
 * @import { Link } from "./link.mjs"
 * @import { Turn } from "./turn.mjs"
 *
 * @typedef {{name: string, label: string, description: string, parameters: any}} Tool
 * @typedef {{id: string, label: string, blurb: string, targetPattern: string, reactions: boolean, media: boolean, tools: Tool[]}} Channel
 * @typedef {{connected: boolean, identity?: string, error?: string, defaultTo?: string, allowFrom?: string[], reactions?: boolean, systemPrompt?: string}} ChannelState
 * @typedef {{guest?: string[], never?: string[], ownerOnly?: string[]}} Policy
 *
 * @typedef {object} Relay
 * @property {string} boot
 * @property {OpenClawPluginApi} api The newest full registration.
 * @property {Link} link
 * @property {typeof settings} settings Those of the newest full registration.
 * @property {Map<string, Turn>} turns The turns that clawpost waits for, by id.
 * @property {Map<string, Turn>} dispatching The turn behind each dispatch, by session key, also once it is cancelled.
 * @property {Record<string, ChannelState>} channels From clawpost's last `state`.
 * @property {Record<string, Policy>} policy From clawpost's last `state`.
 * @property {Map<string, (state: ChannelState) => void>} started What holds the link open, and how each shows its state.
 */

/** @type {{build: string, link: string, channels: Channel[]}} */
export const settings = JSON.parse(readFileSync(new URL("./relay.json", import.meta.url), "utf8"));

/** The keys of a channel's block in OpenClaw's config that can hold its credential. */
export const SECRET_KEYS = ["apiKey", "credential"];

export const ACCOUNT = "default";

/** OpenClaw loads a plugin several times in one process, and every copy must see the same turns. @type {Relay} */
export const relay = (/** @type {any} */ (globalThis)[Symbol.for("clawpost.relay")] ??= {
  boot: randomUUID(),
  turns: new Map(),
  dispatching: new Map(),
  channels: {},
  policy: {},
  started: new Map(),
});

export const config = () => /** @type {import("openclaw/plugin-sdk/core").OpenClawConfig} */ (relay.api.runtime.config.current());

/**
 * An OpenClaw target, with or without its channel prefix, as clawpost's address.
 * @param {string} channel
 * @param {string} target
 */
export const address = (channel, target) => target.trim().replace(new RegExp(`^${channel}:`, "i"), "");

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));
