"""Plays a platform that writes its topics with Confluent's client and the CloudEvents SDK.

Usage: produce.py BROKERS REGISTRY TOPIC_PREFIX first|changed

Each topic gets a payment and an internal record. With "changed", the schemas are a later version.
"""

import importlib
import json
import shutil
import sys
import tempfile
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

import grpc_tools
from cloudevents.v1.http import CloudEvent
from cloudevents.v1.kafka import to_binary, to_structured
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

brokers, registry_url, prefix, version = sys.argv[1:]
changed = version == "changed"
producer = Producer({"bootstrap.servers": brokers})
registry = SchemaRegistryClient({"url": registry_url})
when = datetime(2026, 3, 4, 5, 6, 7, 123000, timezone.utc)
past_a_double = 9007199254740993


def write(name, serializer, make):
    for kind in ["risk.scored", "payment.made"]:
        meta = {"event_id": f"{name}-{version}-{kind[:4]}", "kind": kind, "mode": "test", "merchant": 42, "risk_score": 0.9}
        producer.produce(prefix + name, serializer(make(meta), SerializationContext(prefix + name, MessageField.VALUE)))


def record(name, **fields):
    return {"type": "record", "name": name, "namespace": "shop", "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def write_avro():
    money = record("Money", value={"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}, currency="string")
    registry.register_schema("money", Schema(json.dumps(money), "AVRO"))
    body = record(
        "Body", order_id="string", amount="shop.Money", sequence="long", note=["null", "string"],
        day={"type": "int", "logicalType": "date"}, receipt="bytes",
    )
    if changed:
        body["fields"].insert(0, {"name": "coupon", "type": "string", "default": "none"})
    meta = record(
        "Meta", event_id="string", kind="string", mode="string", merchant="int", risk_score="double",
        ts={"type": "long", "logicalType": "timestamp-millis"},
    )
    schema = Schema(json.dumps(record("Payment", meta=meta, body=body)), "AVRO", [SchemaReference("shop.Money", "money", 1)])
    write("avro", AvroSerializer(registry, schema), lambda meta: {
        "meta": meta | {"ts": when},
        "body": {
            "coupon": "X", "order_id": "A-17", "amount": {"value": Decimal("-12345678901234567.80"), "currency": "EUR"},
            "sequence": past_a_double, "note": "é", "day": when.date(), "receipt": b"\xff\x00",
        },
    })


def write_protobuf(directory):
    shutil.copytree(Path(__file__).parent, directory, dirs_exist_ok=True)
    payment = directory / "payment.proto"
    if changed:  # a renamed field has the same bytes, and other JSON
        payment.write_text(payment.read_text().replace("receipt", "proof"))
    well_known = Path(grpc_tools.__file__).parent / "_proto"
    if protoc.main(["", f"-I{directory}", f"-I{well_known}", f"--python_out={directory}", "money.proto", "payment.proto"]):
        sys.exit("protoc failed")
    sys.path.insert(0, str(directory))
    message = importlib.import_module("payment_pb2").Payment
    body = {"order_id": "A-17", "amount": {"cents": past_a_double, "currency": "EUR"}, "status": "PAID"}
    body["proof" if changed else "receipt"] = b"\xff\x00"
    write("protobuf", ProtobufSerializer(message, registry), lambda meta: message(meta=meta | {"ts": when}, body=body))


def write_json_schema():
    schema = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment", "type": "object", "description": version})
    write("json", JSONSerializer(schema, registry), lambda meta: {
        "meta": meta | {"ts": "2026-03-04T05:06:07.123Z"}, "body": {"order_id": "A-17", "sequence": past_a_double},
    })


def write_cloudevents():
    for encode in [to_binary, to_structured]:
        for kind in ["risk.scored", "payment.made"]:
            message = encode(CloudEvent({
                "id": f"{version}-{kind[:4]}", "source": f"/{encode.__name__}", "type": kind, "subject": "A-17", "merchant": "test:42",
                "time": "2026-03-04T05:06:07.123Z", "datacontenttype": "application/json",
            }, {"total": 12}))
            producer.produce(prefix + "cloudevents", message.value, message.key, headers=message.headers)


write_avro()
with tempfile.TemporaryDirectory() as scratch:
    write_protobuf(Path(scratch))
write_json_schema()
write_cloudevents()
sys.exit(producer.flush(60))
