// One of clawpost's networks, in the shape of an OpenClaw channel.
import { once } from "node:events";
import { holdLink } from "./inbound.mjs";
import { act, deliver } from "./outbound.mjs";
import { ACCOUNT, address, relay } from "./relay.mjs";

/**
 * @import { ChannelPlugin, OpenClawConfig } from "openclaw/plugin-sdk/core"
 * @import { Channel } from "./relay.mjs"
 */

/**
 * @param {Channel} description
 * @returns {ChannelPlugin}
 */
export function createChannel({ id, label, blurb, targetPattern, reactions, media }) {
  const isAddress = (/** @type {string} */ raw) => new RegExp(targetPattern).test(address(id, raw));
  const target = (/** @type {string} */ raw) => `${id}:${address(id, raw)}`;
  const actions = () => /** @type {("send" | "react" | "reactions")[]} */ (reactions && relay.channels[id]?.reactions !== false ? ["send", "react", "reactions"] : ["send"]);
  const send = (/** @type {Parameters<typeof deliver>[1]} */ ctx) => deliver(id, ctx);
  const nextStep = `${label} is served by clawpost. Next: clawpost setup ${id}`;
  /** @param {{cfg: OpenClawConfig, enabled?: boolean}} change */
  const enable = ({ cfg, enabled = true }) => ({ ...cfg, channels: { ...cfg.channels, [id]: { ...cfg.channels?.[id], enabled } } });

  return {
    id,
    meta: { id, label, selectionLabel: label, docsPath: "/channels", blurb },
    capabilities: { chatTypes: ["direct", "thread"], reply: true, threads: true, media, reactions },
    reload: { configPrefixes: [`channels.${id}`] },
    config: {
      listAccountIds: (cfg) => (cfg.channels?.[id] ? [ACCOUNT] : []),
      resolveAccount: (cfg) => ({ accountId: ACCOUNT, enabled: cfg.channels?.[id]?.enabled !== false }),
      isConfigured: () => true,
      resolveDefaultTo: () => relay.channels[id]?.defaultTo,
      resolveAllowFrom: () => relay.channels[id]?.allowFrom,
      setAccountEnabled: enable,
      deleteAccount: ({ cfg }) => ({ ...cfg, channels: Object.fromEntries(Object.entries(cfg.channels ?? {}).filter(([key]) => key !== id)) }),
    },
    setup: {
      applyAccountConfig: enable,
      afterAccountConfigWritten: ({ runtime }) => runtime.log(nextStep),
    },
    setupWizard: {
      channel: id,
      getStatus: async ({ cfg }) => ({ channel: id, configured: Boolean(cfg.channels?.[id]), statusLines: [] }),
      configure: async ({ cfg, prompter }) => {
        await prompter.note(nextStep);
        return { cfg: enable({ cfg }), accountId: ACCOUNT };
      },
    },
    // OpenClaw's own snapshot leaves `lastError` out.
    status: { buildAccountSnapshot: ({ account, runtime }) => ({ ...runtime, ...account }) },
    gateway: {
      async startAccount({ abortSignal, getStatus, setStatus }) {
        const release = holdLink(id, ({ connected, identity, error }) => {
          setStatus({ ...getStatus(), connected, name: identity ?? getStatus().name, lastError: error ?? null });
        });
        if (!abortSignal.aborted) await once(abortSignal, "abort");
        release();
      },
    },
    messaging: {
      targetPrefixes: [id],
      normalizeTarget: target,
      // A heartbeat goes to the first owner that is a direct target, and an owner's alias is no address.
      inferTargetChatType: ({ to }) => (isAddress(to) ? "direct" : undefined),
      targetResolver: { looksLikeId: isAddress },
      // Otherwise a send to anyone would become the last route of the agent's main session.
      resolveOutboundSessionRoute: () => null,
    },
    threading: {
      buildToolContext: ({ context }) => ({ currentChannelId: context.To, currentThreadTs: context.MessageThreadId?.toString() }),
      resolveAutoThreadId: ({ to, toolContext }) => (target(to) === toolContext?.currentChannelId ? toolContext.currentThreadTs : undefined),
    },
    outbound: {
      deliveryMode: "direct",
      normalizePayload: ({ payload }) => (payload.isError ? null : payload),
      sendText: send,
      sendMedia: send,
    },
    actions: {
      describeMessageTool: () => ({ actions: actions() }),
      supportsAction: ({ action }) => actions().some((name) => name === action),
      // Only the gateway holds the link, so OpenClaw's command line must go through it.
      resolveExecutionMode: () => (relay.link?.isOpen ? "local" : "gateway"),
      handleAction: (ctx) => act(id, ctx),
    },
  };
}
