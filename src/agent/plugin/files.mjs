// Carries files over the link, in chunks.
import { basename } from "node:path";
import { getAgentScopedMediaLocalRoots } from "openclaw/plugin-sdk/media-local-roots";
import { loadOutboundMediaFromUrl } from "openclaw/plugin-sdk/outbound-media";
import { Dropped } from "./link.mjs";
import { config, describe, relay } from "./relay.mjs";

const CHUNK_BYTES = 192 * 1024;
// Bounds the gateway's memory. clawpost applies each channel's own limit.
const MAX_BYTES = 100 * 1024 * 1024;

/**
 * @import { Ask, Frame } from "./link.mjs"
 * @typedef {{mediaAccess?: unknown, mediaLocalRoots?: readonly string[], mediaReadFile?: unknown}} Access What OpenClaw lets a send read.
 * @typedef {{name: string, type?: string, buffer?: Buffer, error?: string}} Loaded
 * @typedef {{file: string, name: string, type: string, size: number}} Stored
 */

/**
 * Copies a file from clawpost into OpenClaw's media store.
 * @param {Stored} stored
 */
export async function download({ file, name, type, size }) {
  const chunks = [];
  for (let offset = 0; offset < size; ) {
    const chunk = Buffer.from((await relay.link.request({ type: "read", file, offset })).data, "base64");
    if (chunk.length === 0) throw new Error("a stored file is shorter than its record says");
    chunks.push(chunk);
    offset += chunk.length;
  }
  const saved = await relay.api.runtime.channel.media.saveMediaBuffer(Buffer.concat(chunks), type, "inbound", MAX_BYTES, name);
  return { path: saved.path, contentType: saved.contentType ?? type, fileName: name };
}

/**
 * The model chose `source`, so only OpenClaw's checked loader may open it.
 * @param {string} source
 * @param {Access} access
 * @returns {Promise<Loaded>}
 */
export async function load(source, { mediaAccess, mediaLocalRoots, mediaReadFile }) {
  try {
    const options = { maxBytes: MAX_BYTES, optimizeImages: false, mediaAccess, mediaLocalRoots, mediaReadFile };
    const { buffer, contentType, fileName } = await loadOutboundMediaFromUrl(source, options);
    return { name: fileName ?? basename(source), type: contentType ?? "application/octet-stream", buffer };
  } catch (error) {
    // The recipient is told `error`, and the cause can name paths on this host.
    relay.api.logger.warn(`clawpost: a file was not attached: ${describe(error)}`);
    return { name: basename(source), error: "it is missing, too large or outside the folders that OpenClaw may send from" };
  }
}

/**
 * An agent's workspace and OpenClaw's media store, where it stages the files of a reply.
 * @param {string} agentId
 * @returns {Access}
 */
export function agentAccess(agentId) {
  const workspaceDir = relay.api.runtime.agent.resolveAgentWorkspaceDir(config(), agentId);
  return { mediaAccess: { workspaceDir, localRoots: getAgentScopedMediaLocalRoots(config(), agentId) } };
}

/**
 * Makes a `reply` or `send` request with these files.
 * @param {Frame} request
 * @param {Loaded[]} loaded
 * @returns {Promise<{messageId: string}>}
 */
export function post(request, loaded) {
  return relay.link.persist(async (ask) => {
    const files = [];
    for (const file of loaded) files.push(await upload(ask, file));
    return ask({ ...request, files });
  });
}

/**
 * @param {Ask} ask
 * @param {Loaded} file
 */
async function upload(ask, { buffer, ...file }) {
  if (!buffer) return file;
  try {
    let written = {};
    for (let offset = 0; offset === 0 || offset < buffer.length; offset += CHUNK_BYTES) {
      written = await ask({ ...written, type: "write", data: buffer.toString("base64", offset, offset + CHUNK_BYTES) });
    }
    return { ...file, ...written };
  } catch (error) {
    if (error instanceof Dropped) throw error;
    return { name: file.name, error: describe(error) };
  }
}
