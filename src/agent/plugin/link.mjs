// The agent's end of the link (docs/link.md): one socket, dialled again whenever it drops.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const REDIAL_MS = 500;
const RETRY_MS = 1000;
// A model waits for a call, and can still answer if it hears that the call failed.
const CALL_TRIES = 5;

/**
 * @typedef {{type: string} & Record<string, any>} Frame
 * @typedef {(request: Frame) => Promise<any>} Ask
 */

/** The connection ended before a request was answered. */
export class Dropped extends Error {}

export class Link {
  /** Set from clawpost's `ready` until the connection ends. @type {Connection | undefined} */
  #current;
  /** @type {Connection | undefined} */
  #dialled;
  /** @type {PromiseWithResolvers<Connection>} */
  #next = Promise.withResolvers();
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #greeting = "";
  #peer;

  /** @param {{path: () => string, hello: () => Frame, opened: () => void, frame: (frame: Frame) => void, closed: () => void}} peer */
  constructor(peer) {
    this.#peer = peer;
  }

  get isOpen() {
    return this.#timer !== undefined;
  }

  get isReady() {
    return this.#current !== undefined;
  }

  /** Settles once clawpost has named every running turn. */
  ready() {
    return this.#next.promise;
  }

  open() {
    // OpenClaw tells a plugin of no config change, so the same timer also keeps `hello` current.
    this.#timer ??= setInterval(() => this.#tend(), REDIAL_MS).unref();
    this.#tend();
  }

  close() {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#dialled?.socket.destroy();
  }

  /**
   * Runs `exchange` on one connection, and from its start on the next one if that drops.
   * @template T
   * @param {(ask: Ask) => Promise<T>} exchange
   * @returns {Promise<T>}
   */
  async persist(exchange) {
    if (!this.isOpen) throw new Error("clawpost is reached only from a running gateway with the channel started");
    for (;;) {
      const connection = await this.ready();
      this.#tend();
      try {
        return await exchange((request) => connection.ask(request));
      } catch (error) {
        if (!(error instanceof Dropped)) throw error;
      }
    }
  }

  /** @param {Frame} request */
  request(request) {
    return this.persist((ask) => ask(request));
  }

  #tend() {
    if (!this.isOpen) return;
    this.#dialled ??= this.#dial();
    const greeting = JSON.stringify(this.#peer.hello());
    if (greeting !== this.#greeting) this.#dialled.socket.write(`${greeting}\n`);
    this.#greeting = greeting;
  }

  #dial() {
    this.#greeting = "";
    this.#peer.opened();
    const connection = new Connection(this.#peer.path(), (frame) => {
      this.#peer.frame(frame);
      if (frame.type !== "ready") return;
      this.#current = connection;
      this.#next.resolve(connection);
    });
    connection.socket.on("close", () => {
      if (this.#current) this.#next = Promise.withResolvers();
      this.#current = this.#dialled = undefined;
      this.#peer.closed();
    });
    return connection;
  }
}

class Connection {
  /** @type {Map<number, PromiseWithResolvers<Frame>>} */
  #waiting = new Map();
  #lastId = 0;
  #closed = false;

  /**
   * @param {string} path
   * @param {(frame: Frame) => void} notify
   */
  constructor(path, notify) {
    this.socket = connect(path).unref();
    this.socket.on("close", () => {
      this.#closed = true;
      for (const answer of this.#waiting.values()) answer.reject(new Dropped());
    });
    const lines = createInterface({ input: this.socket });
    // Every failure ends in the socket's `close`.
    for (const source of [this.socket, lines]) source.on("error", () => {});
    lines.on("line", (line) => {
      try {
        const frame = JSON.parse(line);
        if (frame.type === "ok" || frame.type === "error") this.#waiting.get(frame.id)?.resolve(frame);
        else notify(frame);
      } catch {
        this.socket.destroy();
      }
    });
  }

  /** @type {Ask} */
  async ask(request) {
    for (let tries = 1; ; tries++) {
      if (this.#closed) throw new Dropped();
      const id = ++this.#lastId;
      /** @type {PromiseWithResolvers<Frame>} */
      const pending = Promise.withResolvers();
      this.#waiting.set(id, pending);
      this.socket.write(`${JSON.stringify({ ...request, id }, wellFormed)}\n`);
      const answer = await pending.promise.finally(() => this.#waiting.delete(id));
      if (answer.type === "ok") return answer.result;
      if (!answer.retry || (request.type === "call" && tries === CALL_TRIES)) throw new Error(answer.message);
      await sleep(RETRY_MS);
    }
  }
}

/**
 * Half a surrogate pair, which a model can write, has no UTF-8 form.
 * @param {string} _key
 * @param {unknown} value
 */
const wellFormed = (_key, value) => (typeof value === "string" ? value.toWellFormed() : value);
