"""Parse a backup of any size in constant memory.

An XML parser holds each attribute whole, and one attribute can be a video. So each base64 value is replaced
by its `Base64Span` before the parser receives it.
"""

import re
from collections.abc import Callable, Iterator
from typing import IO
from xml.parsers import expat

from msgbrowse.errors import ExportError
from msgbrowse.sources.files import ExportPath, get_checked_size, open_file
from msgbrowse.sources.sms.inline import Base64Span, extract_base64_digits
from msgbrowse.sources.text import make_storable

MAX_TAG_BYTES = 16 * 1024**2
CHUNK_BYTES = 1024**2
MAX_TEXT_PART_BYTES = 128 * 1024  # as base64; far more than a phone lets anybody type
# No value holds a "<", so this cannot match inside something that a person typed.
_DATA = re.compile(
    rb"""<part(?:\s++(?!data\b)[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'))*+\s++data\s*=\s*(["'])"""
)
# The app writes references that XML forbids: surrogate pairs and control characters.
_FORBIDDEN = re.compile(
    rb"&#(?:5[5-7]\d{3}|6553[45]|[0-8]|1[124-9]|2\d|3[01]|x(?i:d[89a-f][0-9a-f]{2}|fff[ef]|0*(?:[0-8bcef]|1[0-9a-f])));"
)
_SURROGATE_PAIR = re.compile(
    rb"&#(5[56]\d{3}|x[dD][89abAB][0-9a-fA-F]{2});&#(5[67]\d{3}|x[dD][c-fC-F][0-9a-fA-F]{2});"
)
# Most of an SMS's attributes are never read, and dropping them is quicker than parsing them. The app ends no line
# inside a value, so nothing that a person typed can match.
_UNUSED_ATTRIBUTES = re.compile(
    rb' toa="null" sc_toa="null"(?: (?!contact_name|body|address|date=|type)\w++="[^"]*+")*+'
    rb'(?= contact_name="[^"]*+" />\r?\n)'
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\v\f"))
_BREAKS_AS_SPACES = bytes.maketrans(b"\v\f", b"  ")


def parse_xml(file: ExportPath, on_element: Callable[[str, dict[str, str]], None]) -> None:
    """Call `on_element` with the name and attributes of each element. An empty file has none.

    A part's `data` attribute is replaced by its span. If it is short enough to be the message's text, a space and
    its base64 digits follow.
    """

    def reject_doctype(*_: object) -> None:
        problem = "has a DOCTYPE, which can declare entities. The app writes none, so use its original backup"
        raise ExportError(file, problem, parser.CurrentLineNumber)

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = on_element, reject_doctype
    has_content = False
    get_checked_size(file)
    try:
        with open_file(file) as stream:
            for chunk in _iter_chunks_without_media(file, stream):
                has_content = has_content or bool(chunk.strip())
                parser.Parse(_sanitize_xml(_UNUSED_ATTRIBUTES.sub(b"", chunk)), False)
        if has_content:
            parser.Parse(b"", True)
    except expat.ExpatError as error:
        problem = f"is damaged or cut short ({expat.ErrorString(error.code)}). Copy or make the backup again"
        raise ExportError(file, problem, error.lineno) from error


def _iter_chunks_without_media(file: ExportPath, stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the file in chunks that end at a tag boundary or after a replaced base64 value."""
    buffer, offset = b"", 0  # offset: of the buffer, in the file
    while block := stream.read(CHUNK_BYTES):
        buffer += block
        consumed = 0
        while match := _DATA.search(buffer, consumed):
            before, quote, consumed = buffer[consumed : match.end()], match[1], match.end()
            span, content = Base64Span(offset + consumed), b""
            while (end := buffer.find(quote, consumed)) < 0:
                span = span.extend(buffer[consumed:])
                content += buffer[consumed:] if span.length <= MAX_TEXT_PART_BYTES else b""
                buffer, offset, consumed = stream.read(CHUNK_BYTES), offset + len(buffer), 0
                if not buffer:
                    yield before  # which the parser reports as cut short
                    return
            data = buffer[consumed:end]
            span = span.extend(data)
            if span.length > MAX_TEXT_PART_BYTES:
                yield before + str(span).encode()
            elif (content := content + data) in (b"", b"null"):
                yield before
            else:
                yield before + f"{span} ".encode() + extract_base64_digits(content)
            consumed = end
        boundary = max(buffer.rfind(b"<"), consumed)
        yield buffer[consumed:boundary]
        buffer, offset = buffer[boundary:], offset + boundary
        if len(buffer) > MAX_TAG_BYTES:
            raise ExportError(file, f"has an entry over the limit of {MAX_TAG_BYTES >> 20} MB of text")
    yield buffer


def _sanitize_xml(chunk: bytes) -> bytes:
    if _FORBIDDEN.search(chunk):
        chunk = _FORBIDDEN.sub(_replace_forbidden_reference, _SURROGATE_PAIR.sub(_combine_surrogates, chunk))
    return chunk.translate(_BREAKS_AS_SPACES, _CONTROLS)


def _decode_reference(number: bytes) -> str:
    return chr(int(number[1:], 16) if number.startswith(b"x") else int(number))


def _combine_surrogates(pair: re.Match[bytes]) -> bytes:
    text = _decode_reference(pair[1]) + _decode_reference(pair[2])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _replace_forbidden_reference(reference: re.Match[bytes]) -> bytes:
    character = _decode_reference(reference[0][2:-1])
    return b"" if character in "\ufffe\uffff" else make_storable(character).encode()
