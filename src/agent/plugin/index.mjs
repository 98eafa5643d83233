// clawpost's relay plugin: it translates between OpenClaw and the link, and leaves every decision to clawpost.
import { createChannel } from "./channel.mjs";
import { noteSilence } from "./dispatch.mjs";
import { objection } from "./gate.mjs";
import { createLink, holdLink } from "./inbound.mjs";
import { followNotices } from "./notices.mjs";
import { call } from "./outbound.mjs";
import { relay, settings } from "./relay.mjs";
import { turnBehind } from "./turn.mjs";

/** @import { OpenClawPluginApi } from "openclaw/plugin-sdk/core" */

export default {
  id: "clawpost",

  /** @param {OpenClawPluginApi} api */
  register(api) {
    if (!relay.api || api.registrationMode === "full") Object.assign(relay, { api, settings });
    relay.link ??= createLink();

    for (const channel of settings.channels) {
      api.registerChannel({ plugin: createChannel(channel) });
      for (const tool of channel.tools) {
        api.registerTool(
          (caller) => ({ ...tool, execute: (key, args) => call(caller, { key, channel: channel.id, tool: tool.name, args }) }),
          { name: tool.name },
        );
      }
    }

    api.on("before_tool_call", async ({ toolName, params }, ctx) => {
      const blockReason = await objection(toolName, params, ctx);
      return blockReason ? { block: true, blockReason } : undefined;
    });
    api.on("before_message_write", ({ message }, { sessionKey = "" }) => {
      noteSilence(sessionKey, message);
      followNotices(sessionKey, message);
    });
    // A detached run's answer is taken from the transcript, so OpenClaw's own delivery of it would be a second copy.
    api.on("reply_payload_sending", async ({ sessionKey, runId }) => {
      // OpenClaw would go on sending after an error here.
      const detached = runId && (await turnBehind(sessionKey, runId).then((run) => run.detached, () => true));
      return detached ? { cancel: true } : undefined;
    });

    // With no channel to hold the link open, it still brings the policy for notices.
    if (settings.channels.length === 0) {
      let release = () => {};
      api.registerService({ id: "clawpost", start: () => void (release = holdLink("hooks", () => {})), stop: () => release() });
    }
  },
};
