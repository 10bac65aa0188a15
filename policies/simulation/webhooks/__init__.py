"""Admission webhooks that fail closed: which requests each refuses while none of its pods is Ready.

To ask about one moment, call `Webhooks.down` and then `Webhooks.refusal`.
To follow a loss, use `WebhookOutage`.
"""
