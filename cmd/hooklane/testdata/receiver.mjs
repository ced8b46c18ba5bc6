// Receives webhooks over HTTPS with the standard library, and prints their ids.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const [cert, key] = process.argv.slice(2).map((path) => readFileSync(path));
const server = createServer({ cert, key }, (request, response) => {
  request.resume().on("end", () => {
    console.log(`got ${request.headers["webhook-id"]} from ${request.socket.remoteAddress}`);
    response.end("ok");
  });
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
