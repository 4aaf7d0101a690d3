// Usage: node turn.js BINARY WORKSPACE PROMPT...
// Runs the prompts through `BINARY acp` on the official SDK, allowing every request, and checks each
// frame from the daemon against the SDK's v1 schema. Prints a report as JSON.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";

import * as acp from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";

const [binary, cwd, ...prompts] = process.argv.slice(2);
const schemaFile = new URL("node_modules/@agentclientprotocol/sdk/schema/v1/schema.json", import.meta.url);
const schema = JSON.parse(readFileSync(schemaFile, "utf8"));
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const report = { frames: 0, invalid: [], updates: [], permissions: [], stopReasons: [] };
const methodOf = new Map();

// The schema as a whole admits any extension method, so the body is checked against its method's own type.
function faultOf(frame) {
  if (!ajv.validate("acp", frame)) return ajv.errorsText();
  const isResponse = frame.method === undefined;
  const method = isResponse ? methodOf.get(frame.id) : frame.method;
  const type = Object.keys(schema.$defs).find(
    (name) => schema.$defs[name]["x-method"] === method && name.endsWith("Response") === isResponse,
  );
  if (!type) return `${method} is not in the schema`;
  return ajv.validate(`acp#/$defs/${type}`, isResponse ? frame.result : frame.params) ? undefined : ajv.errorsText();
}

// Sees each line as it is on the wire, before the SDK can repair or drop it.
function tap(see) {
  const decoder = new TextDecoder();
  let rest = "";
  return new TransformStream({
    transform(chunk, controller) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop();
      for (const line of lines) see(JSON.parse(line));
      controller.enqueue(chunk);
    },
  });
}

const daemon = spawn(binary, ["acp"], { cwd, stdio: ["pipe", "pipe", "inherit"] });
const sent = tap((frame) => frame.method && methodOf.set(frame.id, frame.method));
const received = tap((frame) => {
  report.frames++;
  const fault = faultOf(frame);
  if (fault) report.invalid.push({ frame, fault });
});
void sent.readable.pipeTo(Writable.toWeb(daemon.stdin));

await acp
  .client({ name: "turn" })
  .onNotification(acp.methods.client.session.update, ({ params }) => void report.updates.push(params.update))
  .onRequest(acp.methods.client.session.requestPermission, ({ params }) => {
    report.permissions.push(params.toolCall);
    const { optionId } = params.options.find(({ kind }) => kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .connectWith(acp.ndJsonStream(sent.writable, Readable.toWeb(daemon.stdout).pipeThrough(received)), async (agent) => {
    await agent.request(acp.methods.agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await agent.request(acp.methods.agent.session.new, { cwd, mcpServers: [] });
    for (const text of prompts) {
      const { stopReason } = await agent.request(acp.methods.agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
      report.stopReasons.push(stopReason);
    }
  });

// Leaving closes the pipes, which ends `acp` as an editor that quits does.
process.stdout.write(JSON.stringify(report), () => process.exit(0));
