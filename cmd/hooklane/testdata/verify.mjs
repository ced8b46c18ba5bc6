// Prints, for each webhook on standard input, whether its scheme's JavaScript library accepts it.
import { createPublicKey, verify as verifySignature } from "node:crypto";
import { readFileSync } from "node:fs";
import { verify as verifyAsGitHub } from "@octokit/webhooks-methods";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

async function accepts({ scheme, secret, headers, body }) {
  if (scheme === "sha256") {
    return verifyAsGitHub(secret, body, headers["x-hub-signature-256"]);
  }
  if (scheme === "ed25519") {
    // The official libraries do not read v1a, so this follows the specification.
    const x = Buffer.from(secret.replace(/^whpk_/, ""), "base64").toString("base64url");
    const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    const signed = Buffer.from(`${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`);
    return headers["webhook-signature"]
      .split(" ")
      .some((s) => s.startsWith("v1a,") && verifySignature(null, signed, key, Buffer.from(s.slice(4), "base64")));
  }
  try {
    new Webhook(secret).verify(body, headers);
    return true;
  } catch (error) {
    if (error instanceof WebhookVerificationError) return false;
    throw error;
  }
}

console.log(JSON.stringify(await Promise.all(JSON.parse(readFileSync(0, "utf8")).map(accepts))));
