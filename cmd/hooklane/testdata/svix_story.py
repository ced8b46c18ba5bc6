"""A platform's life with Svix's Python SDK, of version 1 or 2. It holds on a Svix server too.

Arguments: the server's URL, a key, and a word that makes the names unique.
"""

import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeVar

import svix
from svix import api, models
from svix.exceptions import HttpError, HTTPValidationError
from svix.webhooks import Webhook

T = TypeVar("T")

url, key, word = sys.argv[1:]
client = api.Svix(key, api.SvixOptions(server_url=url))
began = datetime.now(timezone.utc) - timedelta(minutes=1)

# Version 2 has renamed these.
newer = svix.__version__.startswith("2.")
put = "upsert" if newer else "update"
types_field = "event_types" if newer else "filter_types"
rate_field = "throttle_rate" if newer else "rate_limit"
set_headers = client.endpoint.set_headers if newer else client.endpoint.update_headers
EndpointPut = models.EndpointUpsertIn if newer else models.EndpointUpdate
EventTypePut = models.EventTypeUpsertIn if newer else models.EventTypeUpdate

arrived: list[tuple[dict[str, str], bytes]] = []


class Receiver(BaseHTTPRequestHandler):
    status = 200

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(Receiver.status)
        self.send_header("content-length", "6")
        self.end_headers()
        self.wfile.write(b"thanks")
        arrived.append(({name.lower(): value for name, value in self.headers.items()}, body))


def same(got: T, want: T) -> None:
    assert got == want, f"got {got!r}, want {want!r}"


def refused(status: int, call: Callable[[], object]) -> None:
    try:
        call()
    except (HttpError, HTTPValidationError) as error:
        same(error.status_code, status)
    else:
        raise AssertionError(f"no {status}")


def until(done: Callable[[], bool]) -> None:
    end = time.monotonic() + 30
    while not done():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.1)


def webhook(message_id: str, secret: str, count: int = 1) -> tuple[dict[str, str], bytes]:
    """Waits for a message's count-th request, and verifies it by the svix- headers alone."""
    until(lambda: sum(headers["svix-id"] == message_id for headers, _ in arrived) >= count)
    headers, body = [(headers, body) for headers, body in arrived if headers["svix-id"] == message_id][count - 1]
    Webhook(secret).verify(body, {name: value for name, value in headers.items() if name.startswith("svix-")})
    return headers, body


server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
threading.Thread(target=server.serve_forever, daemon=True).start()
receiver = f"http://127.0.0.1:{server.server_port}/in"

# Event types.
paid, old = f"{word}.paid", f"{word}.old"
schemas = {"1": {"type": "object", "properties": {"total": {"type": "number"}}, "examples": [{"total": 7}]}}
same(client.event_type.create(models.EventTypeIn(name=paid, description="Paid", schemas=schemas)).schemas, schemas)
refused(409, lambda: client.event_type.create(models.EventTypeIn(name=paid, description="Again")))
same(getattr(client.event_type, put)(old, EventTypePut(description="Old")).name, old)
same(client.event_type.patch(old, models.EventTypePatch(deprecated=True)).deprecated, True)
client.event_type.delete(old)
same(client.event_type.get(old).archived, True)
same([t.name for t in client.event_type.list().data if t.name.startswith(word)], [paid])

# An application.
app = client.application.get_or_create(models.ApplicationIn(name="Shop", uid=word, metadata={"plan": "gold"}))
same(client.application.get_or_create(models.ApplicationIn(name="Other", uid=word)).name, "Shop")
refused(409, lambda: client.application.create(models.ApplicationIn(name="Other", uid=word)))
same(client.application.patch(word, models.ApplicationPatch(name="Shop Ltd")).metadata, {"plan": "gold"})
same(getattr(client.application, put)(app.id, models.ApplicationIn(name="Shop", uid=word)).metadata, {})
same(client.application.get(word).id, app.id)
assert app.id in [a.id for a in client.application.list().data]

# An endpoint.
refused(422, lambda: client.endpoint.create(word, models.EndpointIn(url=receiver, **{types_field: [old]})))
settings = {"url": receiver, "uid": "main", types_field: [paid], rate_field: 100}
endpoint = client.endpoint.create(word, models.EndpointIn(**settings))
same((getattr(endpoint, types_field), getattr(endpoint, rate_field)), ([paid], 100))
same(getattr(client.endpoint, put)(word, "main", EndpointPut(description="Orders", **settings)).id, endpoint.id)
same(client.endpoint.patch(word, endpoint.id, models.EndpointPatch(metadata={"a": "b"})).description, "Orders")
same([e.uid for e in client.endpoint.list(word).data], ["main"])
set_headers(word, "main", models.EndpointHeadersIn(headers={"X-Shop": "1", "Authorization": "Bearer hush"}))
client.endpoint.patch_headers(word, "main", models.EndpointHeadersPatchIn(headers={"X-Shop": "2"}))
shown = client.endpoint.get_headers(word, "main")
same((shown.headers, list(shown.sensitive)), ({"X-Shop": "2"}, ["Authorization"]))
secret = client.endpoint.get_secret(word, "main").key
same(arrived, [])


def send(total: int, event_id: str | None = None, idempotency_key: str | None = None) -> models.MessageOut:
    message = models.MessageIn(event_type=paid, event_id=event_id, payload={"total": total})
    return client.message.create(word, message, api.MessageCreateOptions(idempotency_key=idempotency_key))


# Messages.
first = send(1, event_id="order.1")
same(client.message.get(word, "order.1", api.MessageGetOptions(with_content=True)).payload, {"total": 1})
refused(409, lambda: send(1, event_id="order.1"))
headers, body = webhook(first.id, secret)
same((headers["x-shop"], headers["authorization"], body.replace(b" ", b"")), ("2", "Bearer hush", b'{"total":1}'))
second = send(2, idempotency_key=word)
same(send(2, idempotency_key=word).id, second.id)
webhook(second.id, secret)
Receiver.status = 500
third = send(3)
webhook(third.id, secret)
Receiver.status = 200

# Pages, forward and back.
page = client.message.list(word, api.MessageListOptions(limit=2))
same(([m.id for m in page.data], page.done), ([third.id, second.id], False))
page = client.message.list(word, api.MessageListOptions(limit=2, iterator=page.iterator))
same(([m.id for m in page.data], page.done), ([first.id], True))
page = client.message.list(word, api.MessageListOptions(limit=2, iterator=page.prev_iterator))
same([m.id for m in page.data], [third.id, second.id])

# Attempts, and making good a failure.
attempts = client.message_attempt
until(lambda: len(attempts.list_by_endpoint(word, "main").data) == 3)
failed = attempts.list_by_msg(word, third.id, api.MessageAttemptListByMsgOptions(with_content=True)).data[0]
same((failed.status, failed.response_status_code, failed.response, failed.url), (2, 500, "thanks", receiver))
same([m.status for m in attempts.list_attempted_messages(word, "main").data], [3, 0, 0])
same([(e.id, e.status) for e in attempts.list_attempted_destinations(word, first.id).data], [(endpoint.id, 0)])
until(lambda: client.endpoint.get_stats(word, "main").fail == 1)
same(client.endpoint.recover(word, "main", models.RecoverIn(since=began)).task, "endpoint.recover")
webhook(third.id, secret, 2)
attempts.resend(word, "order.1", "main")
webhook(first.id, secret, 2)
until(lambda: [a.trigger_type for a in attempts.list_by_msg(word, first.id).data] == [1, 0])

# A rotation, in which both secrets verify an example.
client.endpoint.rotate_secret(word, "main", models.EndpointSecretRotateIn(key="whsec_" + "A" * 100))
example = client.endpoint.send_example(word, "main", models.EventExampleIn(event_type=paid))
webhook(example.id, secret)
same(webhook(example.id, client.endpoint.get_secret(word, "main").key)[1], b'{"total":7}')

# Expunging.
attempts.expunge_content(word, third.id, failed.id)
same(attempts.get(word, third.id, failed.id).response, "EXPUNGED")
client.message.expunge_content(word, first.id)
same(client.message.get(word, first.id, api.MessageGetOptions(with_content=True)).payload, {"expired": True})
refused(400, lambda: attempts.resend(word, first.id, "main"))

# The portal's token sees its application, and no more.
access = client.authentication.app_portal_access(word, models.AppPortalAccessIn())
customer = api.Svix(access.token, api.SvixOptions(server_url=url))
same(customer.endpoint.get(word, "main").id, endpoint.id)
refused(403, customer.application.list)
refused(401, api.Svix("wrong", api.SvixOptions(server_url=url)).application.list)

client.endpoint.delete(word, "main")
refused(404, lambda: client.endpoint.get(word, endpoint.id))
client.application.delete(word)
refused(404, lambda: send(4))
