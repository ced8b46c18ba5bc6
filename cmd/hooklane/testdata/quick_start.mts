// The README's quick start, with the types that openapi-typescript generates.
import createClient from "openapi-fetch";
import type { paths } from "./hooklane.js";

declare const process: { argv: string[] };
const [baseUrl, key, url, secret] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}`, "Hooklane-Tenant": "typescript" } });

const endpoint = await api.POST("/v1/webhook_endpoints", { body: { url, events: ["order.*"], secret, signature: "standard" } });
const status: "pending" | "enabled" | "paused" | "disabled" | undefined = endpoint.data?.status;
console.log(status);
const event = await api.POST("/v1/events", { body: { type: "order.paid", data: { order: "A-17" } } });
console.log(event.data?.id);
const refused = await api.POST("/v1/webhook_endpoints", { body: { url: "https://10.0.0.8/" } });
console.log(refused.error?.error.code);

// The compiler must refuse these, so they are never called.
export function mistakes() {
  // @ts-expect-error: an event needs a type
  api.POST("/v1/events", { body: { data: 1 } });
  // @ts-expect-error: there is no such signature
  api.POST("/v1/webhook_endpoints", { body: { url, signature: "md5" } });
  // @ts-expect-error: there is no such status
  api.GET("/v1/webhook_endpoints", { params: { query: { status: "broken" } } });
}
