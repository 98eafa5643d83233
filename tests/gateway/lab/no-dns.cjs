// OpenClaw fetches a plugin catalog soon after it starts, with no setting against it. So no name but localhost resolves.
const dns = require("node:dns");
const { syncBuiltinESMExports } = require("node:module");
const { isIP } = require("node:net");

const isLocal = (host) => !host || host === "localhost" || isIP(host);
const refusal = (host) => Object.assign(new Error(`lookup of ${host} refused`), { code: "ENOTFOUND" });
const { lookup } = dns;
const { lookup: lookupAsync } = dns.promises;
dns.lookup = (host, ...rest) => (isLocal(host) ? lookup(host, ...rest) : process.nextTick(rest.at(-1), refusal(host)));
dns.promises.lookup = (host, ...rest) => (isLocal(host) ? lookupAsync(host, ...rest) : Promise.reject(refusal(host)));
syncBuiltinESMExports();
