// Usage: node network.js URL WORKSPACE PROMPT
// Runs one turn on the official SDK's HTTP or WebSocket client, by the URL's scheme, and allows every
// request. Then loads the session on a second connection. Prints a report as JSON.
import * as acp from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import WebSocket from "ws";

const [url, cwd, text] = process.argv.slice(2);
const { agent: methods, client: callbacks } = acp.methods;

// Gives what work returns, and what the window had been shown by then.
function inWindow(work) {
  const shown = { text: "", permissions: 0 };
  return acp
    .client({ name: "network" })
    .onNotification(callbacks.session.update, ({ params: { update } }) => {
      if (update.sessionUpdate === "agent_message_chunk") shown.text += update.content.text;
    })
    .onRequest(callbacks.session.requestPermission, ({ params }) => {
      shown.permissions++;
      const { optionId } = params.options.find(({ kind }) => kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(url.startsWith("ws") ? createWebSocketStream(url, { WebSocket }) : createHttpStream(url), async (agent) => {
      await agent.request(methods.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
      return { ...(await work(agent)), ...shown };
    });
}

const turn = await inWindow(async (agent) => {
  const { sessionId } = await agent.request(methods.session.new, { cwd, mcpServers: [] });
  return { sessionId, ...(await agent.request(methods.session.prompt, { sessionId, prompt: [{ type: "text", text }] })) };
});
const loaded = await inWindow((agent) => agent.request(methods.session.load, { sessionId: turn.sessionId, cwd, mcpServers: [] }));
console.log(JSON.stringify({ turn, loaded }));
