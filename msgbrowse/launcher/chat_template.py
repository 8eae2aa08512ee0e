"""Removes the current date from a model's chat template, so that the same prompt gets the same reply every day."""

import re
import struct
from pathlib import Path

# In a GGUF header, a key is its 64-bit length and its text. A 32-bit value type follows, which is 8 for a string.
_TEMPLATE_KEY = b"tokenizer.chat_template"
_TEMPLATE_MARKER = struct.pack("<Q", len(_TEMPLATE_KEY)) + _TEMPLATE_KEY + struct.pack("<I", 8)
_STRING_LENGTH = struct.Struct("<Q")
_MAX_HEADER_BYTES = 32 * 2**20  # twice the header of a vocabulary of 262,144 tokens
_DATE_CALL_PATTERN = re.compile(r"""strftime_now\(\s*(['"]).*?\1\s*\)""")
_SMOLLM3_DATE_LINE = r'{{- "Today Date: " ~ today ~ "\n" -}}'


def build_dateless_template(weights_path: Path) -> str | None:
    """Return the chat template of `weights_path` without the date, or None if it does not use the date.

    The template is located by a byte search, because gguf.GGUFReader takes seconds to parse a vocabulary.
    """
    with weights_path.open("rb") as file:
        _, _, value = file.read(_MAX_HEADER_BYTES).partition(_TEMPLATE_MARKER)
    if len(value) < _STRING_LENGTH.size:
        return None
    (length,) = _STRING_LENGTH.unpack_from(value)
    template = value[_STRING_LENGTH.size : _STRING_LENGTH.size + length].decode(errors="replace")
    template, call_count = _DATE_CALL_PATTERN.subn("''", template)
    return template.replace(_SMOLLM3_DATE_LINE, "") if call_count else None
