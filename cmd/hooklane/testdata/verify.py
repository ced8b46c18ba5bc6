"""Prints, for each webhook on standard input, whether its scheme's Python library accepts it."""

import json
import sys
from typing import TypedDict

import standardwebhooks
import stripe


class Trial(TypedDict):
    scheme: str
    secret: str
    headers: dict[str, str]
    body: str


def accepts(trial: Trial) -> bool:
    try:
        if trial["scheme"] == "standard":
            standardwebhooks.Webhook(trial["secret"]).verify(trial["body"], trial["headers"])
        else:
            stripe.Webhook.construct_event(trial["body"], trial["headers"]["x-webhook-signature"], trial["secret"])
    except (standardwebhooks.WebhookVerificationError, stripe.SignatureVerificationError):
        return False
    return True


print(json.dumps([accepts(trial) for trial in json.load(sys.stdin.buffer)]))
