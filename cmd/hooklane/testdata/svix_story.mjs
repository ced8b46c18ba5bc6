// The story of svix_story.py, with Svix's JavaScript SDK.
// Arguments: the SDK's package, the server's URL, a key, and a word that makes the names unique.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const [sdk, serverUrl, key, word] = process.argv.slice(1);
const { Svix, Webhook } = await import(sdk);
const client = new Svix(key, { serverUrl });
const began = new Date(Date.now() - 60_000);

// Version 2 has renamed these.
const newer = sdk.endsWith("2");
const put = newer ? "upsert" : "update";
const setHeaders = newer ? "setHeaders" : "updateHeaders";
const typesField = newer ? "eventTypes" : "filterTypes";
const rateField = newer ? "throttleRate" : "rateLimit";

const same = assert.deepEqual;
const refused = (code, call) => assert.rejects(call, { code });
const ids = (page) => page.data.map((row) => row.id);

async function until(done) {
  for (const end = Date.now() + 30_000; !(await done()); await sleep(100)) {
    assert(Date.now() < end, "timed out");
  }
}

const arrived = [];
let status = 200;
const server = createServer(async (request, response) => {
  const body = await buffer(request);
  response.writeHead(status).end("thanks");
  arrived.push({ headers: request.headers, body: body.toString() });
});
await once(server.listen(0, "127.0.0.1"), "listening");
const receiver = `http://127.0.0.1:${server.address().port}/in`;

// webhook waits for a message's count-th request, and verifies it by the svix- headers alone.
async function webhook(id, secret, count = 1) {
  const find = () => arrived.filter(({ headers }) => headers["svix-id"] === id)[count - 1];
  await until(find);
  const { headers, body } = find();
  new Webhook(secret).verify(body, Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith("svix-"))));
  return find();
}

// Event types.
const [paid, old] = [`${word}.paid`, `${word}.old`];
const schemas = { 1: { type: "object", properties: { total: { type: "number" } }, examples: [{ total: 7 }] } };
same((await client.eventType.create({ name: paid, description: "Paid", schemas })).schemas, schemas);
await refused(409, client.eventType.create({ name: paid, description: "Again" }));
same((await client.eventType[put](old, { description: "Old" })).name, old);
same((await client.eventType.patch(old, { deprecated: true })).deprecated, true);
await client.eventType.delete(old);
same((await client.eventType.get(old)).archived, true);
same((await client.eventType.list()).data.map((t) => t.name).filter((name) => name.startsWith(word)), [paid]);

// An application.
const app = await client.application.getOrCreate({ name: "Shop", uid: word, metadata: { plan: "gold" } });
same((await client.application.getOrCreate({ name: "Other", uid: word })).name, "Shop");
await refused(409, client.application.create({ name: "Other", uid: word }));
same((await client.application.patch(word, { name: "Shop Ltd" })).metadata, { plan: "gold" });
same((await client.application[put](app.id, { name: "Shop", uid: word })).metadata, {});
same((await client.application.get(word)).id, app.id);
assert(ids(await client.application.list()).includes(app.id));

// An endpoint.
await refused(422, client.endpoint.create(word, { url: receiver, [typesField]: [old] }));
const settings = { url: receiver, uid: "main", [typesField]: [paid], [rateField]: 100 };
const endpoint = await client.endpoint.create(word, settings);
same([endpoint[typesField], endpoint[rateField]], [[paid], 100]);
same((await client.endpoint[put](word, "main", { ...settings, description: "Orders" })).id, endpoint.id);
same((await client.endpoint.patch(word, endpoint.id, { metadata: { a: "b" } })).description, "Orders");
same(ids(await client.endpoint.list(word)), [endpoint.id]);
await client.endpoint[setHeaders](word, "main", { headers: { "X-Shop": "1", Authorization: "Bearer hush" } });
await client.endpoint.patchHeaders(word, "main", { headers: { "X-Shop": "2" } });
same(await client.endpoint.getHeaders(word, "main"), { headers: { "X-Shop": "2" }, sensitive: ["Authorization"] });
const secret = (await client.endpoint.getSecret(word, "main")).key;
same(arrived, []);

// Messages.
const send = (total, eventId, idempotencyKey) =>
  client.message.create(word, { eventType: paid, eventId, payload: { total } }, { idempotencyKey });
const first = await send(1, "order.1");
same((await client.message.get(word, "order.1", { withContent: true })).payload, { total: 1 });
await refused(409, send(1, "order.1"));
const { headers, body } = await webhook(first.id, secret);
same([headers["x-shop"], headers.authorization, body], ["2", "Bearer hush", '{"total":1}']);
const second = await send(2, undefined, word);
same((await send(2, undefined, word)).id, second.id);
await webhook(second.id, secret);
status = 500;
const third = await send(3);
await webhook(third.id, secret);
status = 200;

// Pages, forward and back.
let page = await client.message.list(word, { limit: 2 });
same([ids(page), page.done], [[third.id, second.id], false]);
page = await client.message.list(word, { limit: 2, iterator: page.iterator });
same([ids(page), page.done], [[first.id], true]);
same(ids(await client.message.list(word, { limit: 2, iterator: page.prevIterator })), [third.id, second.id]);

// Attempts, and making good a failure.
const attempts = client.messageAttempt;
await until(async () => (await attempts.listByEndpoint(word, "main")).data.length === 3);
const [failed] = (await attempts.listByMsg(word, third.id, { withContent: true })).data;
same([failed.status, failed.responseStatusCode, failed.response, failed.url], [2, 500, "thanks", receiver]);
same((await attempts.listAttemptedMessages(word, "main")).data.map((m) => m.status), [3, 0, 0]);
same((await attempts.listAttemptedDestinations(word, first.id)).data.map((e) => [e.id, e.status]), [[endpoint.id, 0]]);
await until(async () => (await client.endpoint.getStats(word, "main")).fail === 1);
same((await client.endpoint.recover(word, "main", { since: began })).task, "endpoint.recover");
await webhook(third.id, secret, 2);
await attempts.resend(word, "order.1", "main");
await webhook(first.id, secret, 2);
await until(async () => (await attempts.listByMsg(word, first.id)).data.map((a) => a.triggerType).join() === "1,0");

// A rotation, in which both secrets verify an example.
await client.endpoint.rotateSecret(word, "main", { key: "whsec_" + "A".repeat(100) });
const example = await client.endpoint.sendExample(word, "main", { eventType: paid });
await webhook(example.id, secret);
same((await webhook(example.id, (await client.endpoint.getSecret(word, "main")).key)).body, '{"total":7}');

// Expunging.
await attempts.expungeContent(word, third.id, failed.id);
same((await attempts.get(word, third.id, failed.id)).response, "EXPUNGED");
await client.message.expungeContent(word, first.id);
same((await client.message.get(word, first.id, { withContent: true })).payload, { expired: true });
await refused(400, attempts.resend(word, first.id, "main"));

// The portal's token sees its application, and no more.
const customer = new Svix((await client.authentication.appPortalAccess(word, {})).token, { serverUrl });
same((await customer.endpoint.get(word, "main")).id, endpoint.id);
await refused(403, customer.application.list());
await refused(401, new Svix("wrong", { serverUrl }).application.list());

await client.endpoint.delete(word, "main");
await refused(404, client.endpoint.get(word, endpoint.id));
await client.application.delete(word);
await refused(404, send(4));
server.close();
server.closeAllConnections();
