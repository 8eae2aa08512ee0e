"""Parse YAML without silently dropping input, and without quoting a value, which may be secret, in an error."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import StringMark, YAMLError
from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode
from ruamel.yaml.resolver import VersionedResolver

# ruamel.yaml also raises built-in errors: for an unhashable key, an invalid escape or an unknown %YAML version.
PARSE_ERRORS = (YAMLError, RecursionError, TypeError, ValueError, AssertionError)

# If part of one of these values were parsed as a comment, the web interface could be left without a password,
# or the wrong conversations could be sent to the model.
_SENSITIVE_KEYS = ("password", "api_key", "exclude_conversations", "groups", "owner_names")
_HASH_AFTER_VALUE = re.compile(r"(?P<delimiter>[ \t]*[,\[])?(?P<gap>[ \t]*)#(?P<next_character>\S?)")


class AmbiguousYAMLError(Exception):
    """Valid YAML that may not mean what the user intended. The message names a key, never a value."""

    def __init__(self, problem: str, node: Node) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {problem}")


def parse_yaml(text: str) -> Any:
    """Return the document. Raises AmbiguousYAMLError, or one of PARSE_ERRORS, which can quote the input."""
    yaml = YAML(typ="safe", pure=True)  # the C parser's marks lack the text, which `_get_rest_of_line` needs
    yaml.Constructor, yaml.Resolver = _StrictConstructor, _BooleanWordResolver
    return yaml.load(text)


def redact_key(key: str) -> str:
    """Return the part of `key` that is safe to print: `api_key:sk-123`, without a space, parses as one key."""
    return re.split(r"[:=]", key)[0]


class _BooleanWordResolver(VersionedResolver):
    """Also resolves yes, no, on and off as booleans, so that `think: no` in llm.extra_body is sent as false."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        is_boolean_word = kind is ScalarNode and value.lower() in ("yes", "no", "on", "off")
        return super().resolve(kind, "true" if is_boolean_word else value, implicit)


class _StrictConstructor(SafeConstructor):
    """Rejects duplicate keys, and loads every scalar outside llm.extra_body as a string.

    Standard YAML would load +12025550111 or 0123456 as a different number, and the name No as false.
    """

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Return the mapping of `node`. Raise AmbiguousYAMLError for a duplicate key or a truncated value."""
        mapping: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node))
            if key in mapping:
                raise AmbiguousYAMLError(f"{redact_key(key)} is set twice. Keep one.", key_node)
            if (name := key.rpartition(".")[2]) in _SENSITIVE_KEYS:
                _reject_truncated_value(name, key_node, value_node)
            if key.endswith("extra_body"):
                mapping[key] = SafeConstructor(loader=self.loader).construct_document(value_node)
            else:
                mapping[key] = self.construct_object(value_node, deep=True)
        return mapping


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _StrictConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def _reject_truncated_value(key: str, key_node: Node, node: Node) -> None:
    """Raise AmbiguousYAMLError if part of the value, or of a list entry, may have been parsed as YAML syntax."""
    advice = "Put the value in single quotes"
    for entry in [node, *node.value] if isinstance(node, SequenceNode) else [node]:
        if entry is node and node.start_mark.index == node.end_mark.index:
            # The marks of an omitted value point at the next token, which may be several lines below.
            located, rest = key_node, _get_rest_of_line(key_node.end_mark).lstrip().removeprefix(":")
        elif isinstance(entry, ScalarNode):
            if _get_rest_of_line(entry.start_mark).startswith(("&", "!")):  # an anchor or a tag
                raise AmbiguousYAMLError(
                    f"a value of {key} starts with & or !, which YAML drops. {advice}.", entry
                )
            located, rest = entry, _get_rest_of_line(entry.end_mark)
        else:
            located, rest = entry, _get_rest_of_line(entry.start_mark)
        if (match := _HASH_AFTER_VALUE.match(rest)) and not _is_unambiguous_comment(key, entry, match):
            raise AmbiguousYAMLError(
                f"it is unclear whether the # belongs to {key} or starts a comment. "
                f"{advice}, or the comment on a line of its own.",
                located,
            )


def _get_rest_of_line(mark: StringMark) -> str:
    text: str = mark.buffer
    # If there is no final newline, find() returns -1, which drops only the NUL that terminates the buffer.
    return text[mark.pointer : text.find("\n", mark.pointer)]


def _is_unambiguous_comment(key: str, entry: Node, match: re.Match[str]) -> bool:
    """Return whether the "#" that `match` found after `entry` cannot have been meant as a part of its value."""
    if getattr(entry, "style", None) and not match["delimiter"]:  # it follows the closing quote
        return True
    if match["next_character"]:  # as in "#1"
        return False
    if not entry.value:
        return key != "password"
    # A name or a passphrase may contain " # ", but not several spaces before it. An API key has no spaces.
    return bool(match["delimiter"]) or match["gap"] != " " or key == "api_key"
