// Sends Node's built-in fetch through the session's proxy. Before 22.21 it ignores proxy
// variables, and later ones do not say why a host was refused.
//
// Node does not export its HTTP client, undici, but keeps that client's default Agent under a
// well-known symbol. An Agent of the same class can be told how to connect. Nothing is loaded
// before the first fetch, and a dispatcher that the program chose for itself is left alone.
"use strict";

const DISPATCHERS = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
const DIRECT = new Set(process.env.no_proxy?.split(","));

function tunnel(proxy, host, port, done) {
  const authority = host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
  require("node:http")
    .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: authority, agent: false })
    .once("error", done)
    .once("connect", (response, socket, head) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        return done(new Error(response.statusMessage));
      }
      if (head.length) socket.unshift(head);
      done(null, socket);
    })
    .end();
}

function whenReady(socket, event, done) {
  socket.once("error", done).once(event, () => done(null, socket.off("error", done)));
}

function connector(proxy) {
  const net = require("node:net");
  return ({ hostname, port, protocol, servername }, done) => {
    const host = hostname.replace(/^\[|\]$/g, "");
    const secure = protocol === "https:";
    const target = Number(port) || (secure ? 443 : 80);
    const connected = (error, socket) => {
      if (error || !secure) return done(error, socket);
      const name = servername || (net.isIP(host) ? undefined : host);
      const options = { socket, host, servername: name, ALPNProtocols: ["http/1.1"] };
      whenReady(require("node:tls").connect(options), "secureConnect", done);
    };
    if (DIRECT.has(host)) whenReady(net.connect({ host, port: target }), "connect", connected);
    else tunnel(proxy, host, target, connected);
  };
}

function directAgentOf(agent) {
  const parts = Object.getOwnPropertySymbols(agent).map((symbol) => agent[symbol]);
  return parts.find((part) => part?.constructor?.name === "Agent");
}

function install(proxy) {
  void globalThis.Headers; // loads undici, which then makes its default Agent
  for (const symbol of DISPATCHERS) {
    let agent = globalThis[symbol];
    if (agent?.constructor.name === "EnvHttpProxyAgent") agent = directAgentOf(agent);
    const Agent = agent?.constructor;
    if (Agent?.name === "Agent") globalThis[symbol] = new Agent({ connect: connector(proxy) });
  }
}

// NODE_USE_ENV_PROXY makes Node 22 warn at each start, and older ones refuse the flag to hide that.
for (const show of process.listeners("warning")) {
  process.off("warning", show).on("warning", (warning) => warning.code === "UNDICI-EHPA" || show(warning));
}

const builtIn = globalThis.fetch;
const proxy = process.env.https_proxy;
if (builtIn && proxy) {
  let installed = false;
  globalThis.fetch = function fetch(...parameters) {
    if (!installed) {
      installed = true;
      install(new URL(proxy));
    }
    return builtIn.apply(this, parameters);
  };
}
