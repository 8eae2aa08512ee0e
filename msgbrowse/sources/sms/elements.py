"""Collect the messages in the XML elements of an SMS backup."""

import binascii
import mimetypes
import re
from base64 import b64decode
from itertools import count

from msgbrowse.errors import ExportError
from msgbrowse.sources.files import ExportPath
from msgbrowse.sources.json_entries import SkippedEntries
from msgbrowse.sources.limits import LimitError
from msgbrowse.sources.row_buffer import RowBuffer

MAX_CHILD_ELEMENTS = 10_000  # an MMS has a few parts, and a group at most a few hundred addresses
_DRAFT = "3"
_IS_SENT = {"1": False, "2": True, "4": True, "5": True, "6": True}  # 4 to 6: in the outbox, failed, queued
_REPORT_TYPES = ("134", "135", "136")  # the MMS types of delivery and read reports
_ABSENT = ("", "null")
_NO_NAME = (*_ABSENT, "(Unknown)")
_NO_SUBJECT = re.compile(r"|null|NoSubject|\(No subject\)|proto:.*", re.I | re.S)
_EARLIEST_MILLISECONDS = 10**11  # 1973; a smaller time is in seconds

# The names that phones give to the part with the message's own text. Any other name is an attached text file's.
_BODY_PART_NAME = re.compile(r"(text|txt|body|msg|message|part)?[\W_\d]*(txt)?", re.IGNORECASE)
# A part's `chset` is an IANA MIBenum. Every other one in use is UTF-8 or a subset of it.
_CHARSETS = {
    "4": "latin-1",
    "17": "shift_jis",
    "38": "euc_kr",
    "1000": "utf-16-be",
    "1013": "utf-16-be",
    "1014": "utf-16-le",
    "1015": "utf-16",
    "2025": "gb18030",
    "2026": "big5",
}

_Attributes = dict[str, str]
# a plain tuple is faster to create than an `Envelope`
_EnvelopeFields = tuple[bool, str, str, tuple[str, ...]]
_Row = tuple[int, int, str, list[str | None] | None]  # milliseconds, position in the file, body, attachments


class ElementHandler:
    """Receives the XML elements in order and buffers each message under its envelope."""

    def __init__(self, file: ExportPath, path: str) -> None:
        self.file, self.path = file, path
        self.rows: RowBuffer[_EnvelopeFields, _Row] = RowBuffer()
        self.names: dict[str, str] = {}
        self.skipped = SkippedEntries()
        self._has_root = False
        self._child_count = 0  # elements since the last message began
        self._file_positions = count()
        self._mms: _Attributes | None = None
        self._parts: list[_Attributes] = []
        self._addresses: list[_Attributes] = []

    def handle_element(self, element: str, attributes: _Attributes) -> None:
        """Process one start tag. An MMS is buffered only at the next message, or by `finish_mms`."""
        if not self._has_root and element != "smses":
            raise ExportError(
                self.file, "is not a backup of messages. Expected the XML of SMS Backup & Restore"
            )
        self._has_root = True
        self._child_count = 0 if element in ("sms", "mms") else self._child_count + 1
        if self._child_count > MAX_CHILD_ELEMENTS:
            raise LimitError(f"{MAX_CHILD_ELEMENTS:,} XML elements in one message")
        if element == "sms":
            if self._mms is not None:  # keeps the file's order for messages with equal times
                self.finish_mms()
            self._add_row(attributes, attributes.get("type"), "", (), attributes.get("body", ""), None)
        elif element == "mms":
            self.finish_mms()
            self._mms = attributes
        elif element == "part":
            self._parts.append(attributes)
        elif element == "addr":
            self._addresses.append(attributes)

    def finish_mms(self) -> None:
        """Buffer the pending MMS, whose parts and addresses have all been received."""
        mms, parts, addresses = self._mms, self._parts, self._addresses
        self._mms, self._parts, self._addresses = None, [], []
        if mms is None or mms.get("m_type") in _REPORT_TYPES:
            return
        texts = [] if _NO_SUBJECT.fullmatch(subject := mms.get("sub", "")) else [subject]
        files: list[str | None] = []
        for part in parts:
            mime_type = part.get("ct", "").partition(";")[0].lower()
            span, _, small_content = part.get("data", "").partition(" ")
            if mime_type == "text/plain" and (text := _extract_text(part, span, small_content)) is not None:
                texts += [text] if text else []
            elif mime_type != "application/smil":  # the layout
                files.append(f"{self.path}/{span}/{_build_file_name(part, mime_type)}" if span else None)
        sender = next((a.get("address", "") for a in addresses if a.get("type") == "137"), "")
        recipients = tuple(sorted(a.get("address", "") for a in addresses if a.get("type") != "137"))
        # An MMS without parts was announced but never downloaded.
        self._add_row(
            mms, mms.get("msg_box"), sender, recipients, "\n".join(texts), files if parts else [None]
        )

    def _add_row(
        self,
        message: _Attributes,
        box: str | None,
        sender: str,
        recipients: tuple[str, ...],
        body: str,
        files: list[str | None] | None,
    ) -> None:
        """Buffer one message in `rows`, and its contact name in `names`. `box` is its SMS `type` or MMS `msg_box`.

        A draft is ignored, and a message without a date or direction is counted in `skipped`.
        """
        if box == _DRAFT:
            return
        try:
            is_sent, time = _IS_SENT[box or ""], int(message["date"])
        except KeyError, ValueError:
            self.skipped.add("it has no date, or no direction")
            return
        thread_address = message.get("address", "")
        if (name := message.get("contact_name", "")) not in _NO_NAME:
            self.names[thread_address] = name
        time = time if time >= _EARLIEST_MILLISECONDS else time * 1000
        self.rows.add(
            (is_sent, thread_address, sender, recipients), (time, next(self._file_positions), body, files)
        )


def _get_part_name(part: _Attributes) -> str:
    return next((name for key in ("name", "cl", "fn") if (name := part.get(key, "")) not in _ABSENT), "")


def _extract_text(part: _Attributes, span: str, small_content: str) -> str | None:
    """Return the message text in a text/plain `part`, or None if the part is an attached text file.

    `span` and `small_content` are the two fields that `parse_xml` puts in place of the `data` attribute.
    """
    text = "" if part.get("text", "") in _ABSENT else part["text"]
    if not span:
        return text
    if not (small_content and _BODY_PART_NAME.fullmatch(_get_part_name(part))):
        return None
    try:
        content = b64decode(small_content + "==")
    except binascii.Error:
        return None
    return text or content.decode(_CHARSETS.get(part.get("chset", ""), "utf-8"), "replace").removeprefix(
        "\ufeff"
    )


def _build_file_name(part: _Attributes, mime_type: str) -> str:
    """Return a sanitized file name whose extension matches `mime_type`, since pages infer the type from it."""
    name = re.sub(r"[^\w .()-]", "_", _get_part_name(part)).strip(". ") or "attachment"
    if mimetypes.guess_type(name)[0] == mime_type:
        return name
    extension = mimetypes.guess_extension(mime_type) or {"image/jpg": ".jpg", "image/webp": ".webp"}.get(
        mime_type, ""
    )
    return name if name.lower().endswith(extension) else name + extension
