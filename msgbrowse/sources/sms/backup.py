"""The parser for SMS Backup & Restore: one XML file with all threads and their base64 attachments."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from msgbrowse.domain.names import is_phone
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.files import ExportPath, get_media_root_and_prefix
from msgbrowse.sources.imessage.sms_tapbacks import separate_sms_tapbacks
from msgbrowse.sources.sms.addresses import AddressResolver, Envelope, is_rcs_group_id
from msgbrowse.sources.sms.elements import ElementHandler
from msgbrowse.sources.sms.xml_stream import parse_xml
from msgbrowse.sources.text import deduplicate_labels, format_local_time, is_business_address, normalize_text

OWNER = "Me"
_NAME = re.compile(r"sms-\d{8,}.*\.xml")


def match_files(file: CandidateFile) -> tuple[str, ...]:
    is_match = file.name.lower().endswith(".xml") and (
        _NAME.fullmatch(file.name) or re.search(r"<(!DOCTYPE\s+)?smses[\s>/\[]", file.head or "")
    )
    return (file.name,) if is_match else ()


def parse_export(files: tuple[ExportPath, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield one conversation for each set of addresses or RCS group. Attachments stay in the XML file.

    If elements were skipped, a last conversation without messages carries the warning.
    """
    (file,) = files
    media_root, prefix = get_media_root_and_prefix(file.parent)
    handler = ElementHandler(file, prefix + normalize_text(file.name))
    parse_xml(file, handler.handle_element)
    handler.finish_mms()

    envelopes = {key: Envelope(*key) for key in handler.rows.list_keys()}
    resolver = AddressResolver(envelopes.values(), options)
    threads: dict[tuple[str, ...], list[Envelope]] = defaultdict(list)
    names: dict[str, str] = {}
    for envelope in envelopes.values():
        members = resolver.get_thread_key(envelope)
        threads[members].append(envelope)
        # With several addresses, the order of the names does not match theirs.
        if (
            len(members) == 1
            and "~" not in envelope.thread_address
            and envelope.thread_address in handler.names
        ):
            names[members[0]] = normalize_text(handler.names[envelope.thread_address])

    for members, thread in threads.items():
        chat = _build_conversation(members, thread, resolver, media_root)
        _add_messages(chat, thread, handler, resolver, names)
        if chat.kind is ConversationKind.DIRECT:
            chat.name = chat.peer_name = names.get(members[0]) or members[0]
            chat.aliases = deduplicate_labels([chat.name, members[0]])
            chat.is_automated = is_business_address(members[0])
        yield chat
    if warnings := handler.skipped.format_warnings():
        yield ParsedConversation("", ConversationKind.MIXED, [], media_root, warnings=warnings)


def _build_conversation(
    thread_key: tuple[str, ...], thread: list[Envelope], resolver: AddressResolver, media_root: Path
) -> ParsedConversation:
    """Return the conversation of the envelopes in `thread`, without messages."""
    if not any(map(is_rcs_group_id, thread_key)):
        name = ", ".join(thread_key) or "Unknown"
        return ParsedConversation(
            name, _infer_kind(thread_key, resolver), [], media_root, _build_native_id(thread_key)
        )
    # Each message of an RCS group lists only the group and its own sender. Version 0.2 stored one conversation
    # for each such list, and `joined_ids` has the import join those.
    address_lists = set(map(resolver.get_addresses, thread))
    members = {address for addresses in address_lists for address in filterfalse(is_rcs_group_id, addresses)}
    return ParsedConversation(
        name=", ".join(sorted(members)) or "RCS group",
        kind=ConversationKind.GROUP,
        messages=[],
        media_root=media_root,
        native_id=thread_key[0],
        joined_ids=deduplicate_labels(map(_build_native_id, sorted(address_lists - {thread_key}))),
    )


def _build_native_id(addresses: tuple[str, ...]) -> str | None:
    """Return a stable ID for `addresses`, or None if a number lacks its country code. Aliases still match that."""
    is_stable = all(address.startswith("+") or not is_phone(address) for address in addresses)
    return "~".join(addresses) if addresses and is_stable else None


def _infer_kind(members: tuple[str, ...], resolver: AddressResolver) -> ConversationKind:
    if len(members) != 1:
        return ConversationKind.GROUP if members else ConversationKind.MIXED
    return ConversationKind.SELF if resolver.is_owner(members[0]) else ConversationKind.DIRECT


def _add_messages(
    chat: ParsedConversation,
    thread: list[Envelope],
    handler: ElementHandler,
    resolver: AddressResolver,
    names: dict[str, str],
) -> None:
    """Set `chat.messages` and `chat.sender_ids` from the rows of `thread`, which are removed from `handler`.

    `names` maps addresses to contact names.
    """
    timed_messages: list[tuple[int, int, ParsedMessage]] = []
    for envelope in thread:
        address = None if envelope.is_sent else resolver.get_sender(envelope)
        is_owner = envelope.is_sent or resolver.is_owner(address or "")
        label = OWNER if is_owner else address and (names.get(address) or address)
        if label and address and not is_owner:
            chat.sender_ids.setdefault(label, set()).add(address)
        for milliseconds, file_position, body, files in handler.rows.pop_rows(envelope):
            try:
                ts = format_local_time(milliseconds // 1000)
            except ValueError:
                handler.skipped.add("its date is no time")
                continue
            if (body := normalize_text(body)) or files:
                message = ParsedMessage(
                    ts, label, is_owner, False, body, {"attachments": files} if files else None
                )
            else:
                message = ParsedMessage(ts, None, False, True, "")
            timed_messages.append((milliseconds, file_position, message))
    timed_messages.sort()
    chat.messages = [message for _, _, message in timed_messages]
    separate_sms_tapbacks(chat.messages)
