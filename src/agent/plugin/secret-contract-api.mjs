// OpenClaw loads this file by its name, to resolve and audit the SecretRefs in our channels' blocks.
import { createSimpleChannelSecretContract } from "openclaw/plugin-sdk/channel-secret-basic-runtime";
import { SECRET_KEYS, settings } from "./relay.mjs";

const contracts = settings.channels.map(({ id, label }) =>
  createSimpleChannelSecretContract({ channelKey: id, label, accountFields: [], channelFields: SECRET_KEYS, mode: "channel-only" }),
);

export const secretTargetRegistryEntries = contracts.flatMap((contract) => contract.secretTargetRegistryEntries);

/** @type {(typeof contracts)[number]["collectRuntimeConfigAssignments"]} */
export function collectRuntimeConfigAssignments(params) {
  for (const contract of contracts) contract.collectRuntimeConfigAssignments(params);
}
