// The TypeScript SDK's ACP server at its cheapest: each connection is piped, unvalidated, to an agent of its own.
// Usage: sdk-server.js PORT AGENT
import { spawn } from "node:child_process";
import { createServer } from "node:http";
import { Readable, Writable } from "node:stream";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { createNodeHttpHandler, createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import { WebSocketServer } from "ws";

const [port, command] = process.argv.slice(2);

function connect(client) {
  const child = spawn(command, [], { stdio: ["pipe", "pipe", "ignore"] });
  const agent = ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  const end = () => child.kill();
  client.readable.pipeTo(agent.writable).then(end, end);
  agent.readable.pipeTo(client.writable).then(end, end);
}

const acp = new AcpServer({ agent: { connect } });
createServer(createNodeHttpHandler(acp))
  .on("upgrade", createNodeWebSocketUpgradeHandler(acp, new WebSocketServer({ noServer: true })))
  .listen(Number(port), "127.0.0.1");
