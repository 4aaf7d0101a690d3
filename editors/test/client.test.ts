import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { Client, type ChannelEvents } from "../shared/client";
import type { PermissionResult } from "../shared/protocol";
import type { Message } from "../shared/rpc";

/** A client whose server answers every call, until it is made silent. */
function fixture() {
  const links: { events: ChannelEvents; wanted: boolean; sent: Message[]; silent: boolean }[] = [];
  const result = { pid: 1, _meta: { "hermes-acpd": { capabilities: {} } } };
  const client = new Client({
    hello: () => ({}),
    connect(events, wanted) {
      const link = { events, wanted, sent: [] as Message[], silent: false };
      links.push(link);
      const send = (frame: string) => {
        const message = JSON.parse(frame) as Message;
        link.sent.push(message);
        if (message.method && !link.silent) events.frame(JSON.stringify({ id: message.id, result }));
      };
      return Promise.resolve({ send, close: () => undefined });
    },
  });
  return { client, link: (n: number) => links[n] ?? assert.fail(`there is no link ${n}`) };
}

void test("the heartbeat replaces a link that has gone silent, and starts no daemon", async ({ mock }) => {
  mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const { client, link } = fixture();
  await client.ready();
  link(0).silent = true;
  const unanswered = assert.rejects(client.call("ping", {}), { kind: "disconnected" });
  for (let second = 0; second < 90; second++) {
    mock.timers.tick(1000);
    await settle();
  }
  await unanswered;
  assert.deepEqual([client.state.phase, link(0).wanted, link(1).wanted], ["up", true, false]);
  client.close();
});

void test("a late answer to an old link's question never reaches the new link", async () => {
  const { client, link } = fixture();
  const answers: ((result: PermissionResult) => void)[] = [];
  client.handle("session/request_permission", () => new Promise<PermissionResult>((answer) => answers.push(answer)));
  const question = JSON.stringify({ id: 1, method: "session/request_permission", params: {} });
  await client.ready();
  link(0).events.frame(question);
  link(0).events.closed("gone");
  await client.ready();
  link(1).events.frame(question);
  for (const [i, answer] of answers.entries()) answer({ outcome: { outcome: "selected", optionId: `link ${i}` } });
  await settle();
  const results = link(1).sent.flatMap(({ result }) => result ?? []);
  assert.deepEqual(results, [{ outcome: { outcome: "selected", optionId: "link 1" } }]);
  client.close();
});
