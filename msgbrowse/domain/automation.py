"""Recognize automated senders, such as banks and delivery firms, by structure and in any language."""

import re
from collections.abc import Iterable

from msgbrowse.domain.names import is_handle

_PHONE_NETWORK_SOURCES = ("sms", "imessage")
_FILTER_SUFFIX = re.compile(r"\(sms\w*\)$")  # iOS appends its spam filter's verdict to a handle
_SHORT_CODE = re.compile(r"\+?\d{3,6}")
_BUSINESS_ID = re.compile(r"^urn:biz:|@(?:rbm\.goog$|bot\.|botplatform\.)", re.IGNORECASE)
# A link, an amount, or a code. Four digits are a code unless they can be a year.
_MACHINE_DATA = re.compile(
    r"https?://|\d[.,]\d\d\b|[$€£¥₹] ?\d|\d ?€|\d{5}|\b\d{3}[- ]\d{3}\b|(?<!\d)(?!19|20)\d{4}"
)
_KEYWORD_REPLY = re.compile(r"[A-Z]{3,}|\d")  # such as STOP, YES or a menu's number; "OK" is a real answer


def is_automated_sender(
    source: str, name: str, native_id: str | None, messages: Iterable[tuple[bool, str]]
) -> bool:
    """Return whether the peer of a direct conversation is automated. `messages` holds (is_owner, body) pairs.

    A short code, a business ID or an alphanumeric sender address is sufficient. Any other unsaved sender must be
    unanswered except by keywords, and most of its messages must contain a link, an amount or a code.
    """
    is_phone_network = source in _PHONE_NETWORK_SOURCES
    address = _FILTER_SUFFIX.sub("", native_id or name)
    if is_phone_network and (
        _SHORT_CODE.fullmatch(address)
        or _BUSINESS_ID.search(address)
        or (native_id and not is_handle(address))
    ):
        return True
    # imessage-exporter's text format has no address, so a name there can be a sender ID or a saved contact.
    may_be_sender_id = source == "imessage" and not native_id and not is_handle(name)
    if not (may_be_sender_id or is_handle(_FILTER_SUFFIX.sub("", name))):
        return False
    bodies = []
    for is_owner, body in messages:
        if is_owner and not _KEYWORD_REPLY.fullmatch(body):
            return False
        if body and not is_owner:
            bodies.append(body)
    if may_be_sender_id and name.isupper():
        return True
    return 2 * sum(1 for body in bodies if _MACHINE_DATA.search(body)) > len(bodies)
