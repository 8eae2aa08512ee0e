"""The subset of Signal's backup schema that is parsed. It excludes the PIN and the account's keys.

The format is protobuf JSON: 64-bit integers are strings, defaults are omitted, and `{}` marks a field as set.
"""

from typing import Any

from msgspec import Struct

OptionalObject = dict[str, Any] | None


class _ProtobufMessage(Struct, rename="camel", gc=False):
    pass


class Nickname(_ProtobufMessage):
    given: str | None = None
    family: str | None = None


class Contact(_ProtobufMessage):
    aci: str | None = None
    e164: int | None = None
    username: str | None = None
    nickname: Nickname | None = None
    system_given_name: str | None = None
    system_family_name: str | None = None
    profile_given_name: str | None = None
    profile_family_name: str | None = None


class _Title(_ProtobufMessage):
    title: str | None = None


class _Snapshot(_ProtobufMessage):
    title: _Title | None = None


class Group(_ProtobufMessage):
    master_key: str | None = None
    snapshot: _Snapshot | None = None


class Recipient(_ProtobufMessage):
    id: int = 0
    self: OptionalObject = None
    contact: Contact | None = None
    group: Group | None = None
    release_notes: OptionalObject = None


class ChatLine(_ProtobufMessage):
    id: int = 0
    recipient_id: int | None = None


class Range(_ProtobufMessage):
    start: int | None = None
    length: int | None = None
    mention_aci: str | None = None


class Text(_ProtobufMessage):
    body: str | None = None
    body_ranges: list[Range] | None = None


class _Locator(_ProtobufMessage):
    plaintext_hash: str | None = None
    local_key: str | None = None


class Pointer(_ProtobufMessage):
    locator_info: _Locator | None = None
    file_name: str | None = None


class _Attachment(_ProtobufMessage):
    pointer: Pointer | None = None


class Quote(_ProtobufMessage):
    target_sent_timestamp: int | None = None  # absent if the original was already gone when the reply arrived
    author_id: int | None = None
    text: Text | None = None


class _Preview(_ProtobufMessage):
    title: str | None = None
    description: str | None = None


class _Reaction(_ProtobufMessage):
    emoji: str | None = None
    author_id: int | None = None


class _Sticker(_ProtobufMessage):
    data: Pointer | None = None


class Content(_ProtobufMessage):
    """An ordinary message, a sticker, or a reply to a story."""

    text: Text | None = None
    long_text: Pointer | None = None
    quote: Quote | None = None
    attachments: list[_Attachment] | None = None
    link_preview: list[_Preview] | None = None
    reactions: list[_Reaction] | None = None
    sticker: _Sticker | None = None
    text_reply: Content | None = None
    emoji: str | None = None


class _PollOption(_ProtobufMessage):
    option: str | None = None
    votes: list[OptionalObject] | None = None


class _Poll(_ProtobufMessage):
    question: str | None = None
    options: list[_PollOption] | None = None


class _Incoming(_ProtobufMessage):
    date_server_sent: int | None = None


class _Outgoing(_ProtobufMessage):
    pass


class Item(_ProtobufMessage):
    chat_id: int | None = None
    author_id: int | None = None
    date_sent: int | None = None
    incoming: _Incoming | None = None
    outgoing: _Outgoing | None = None
    revisions: list[Item] | None = None
    standard_message: Content | None = None
    sticker_message: Content | None = None
    direct_story_reply_message: Content | None = None
    view_once_message: Content | None = None
    update_message: OptionalObject = None
    remote_deleted_message: OptionalObject = None
    admin_deleted_message: OptionalObject = None
    poll: _Poll | None = None
    contact_message: OptionalObject = None
    payment_notification: OptionalObject = None
    gift_badge: OptionalObject = None


class Line(_ProtobufMessage):
    recipient: Recipient | None = None
    chat: ChatLine | None = None
    chat_item: Item | None = None
