"""Add and remove entries of the list settings in a config file, keeping its comments and other settings."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.emitter import RoundTripEmitter
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from msgbrowse.config import SETTING_KEYS
from msgbrowse.config.layers import (
    CONFIG_FILE_NAME,
    read_config_directory,
    read_config_file,
    read_config_text,
)
from msgbrowse.database.atomic_write import write_atomically
from msgbrowse.errors import UserError

_UNLIMITED_LINE_WIDTH = 1_000_000  # a config file is at most this long, so no line is wrapped


def add_list_entries(directory: Path, key: str, entries: Sequence[str]) -> list[str]:
    """Prepend `entries` to the list setting `key` in `directory`'s config.yaml. Return those that were new."""
    current = read_config_directory(directory, SETTING_KEYS).get(key, [])
    added = [entry for entry in dict.fromkeys(entries) if entry not in current]
    if added:
        _edit_list(directory, key, added=added, removed=[])
    return added


def remove_list_entries(directory: Path, key: str, entries: Sequence[str]) -> list[str]:
    """Remove `entries` from the list setting `key` in `directory`'s config.yaml. Return those that it had.

    A comment on the same line as a removed entry is removed with it.
    """
    current = read_config_directory(directory, SETTING_KEYS).get(key, [])
    # Settings strips its values, so the caller may know an entry only without its padding.
    removed = [entry for entry in current if entry in entries or str(entry).strip() in entries]
    if removed:
        _edit_list(directory, key, added=[], removed=removed)
    return removed


def _edit_list(directory: Path, key: str, *, added: list[str], removed: list[str]) -> None:
    """Rewrite config.yaml in UTF-8. Raise UserError, with the file unchanged, if another setting would change."""
    path = directory / CONFIG_FILE_NAME
    before = read_config_directory(directory, SETTING_KEYS)
    expected = before | {key: [*added, *(entry for entry in before.get(key, []) if entry not in removed)]}
    text = read_config_text(path) if path.exists() else ""
    try:
        # The temporary file is in the same directory, so its relative paths resolve identically.
        with write_atomically(path) as temporary_path:
            newline = "\r\n" if "\r\n" in text else "\n"
            edited = _edit_yaml(text.replace("\r\n", "\n"), key, added, removed)
            temporary_path.write_text(edited, encoding="utf-8", newline=newline)
            if {key: []} | read_config_file(temporary_path, SETTING_KEYS) != expected:
                raise UserError("the edit would change another setting")
    except UserError, YAMLError:
        names = ", ".join(f'"{entry}"' for entry in added or removed)
        instruction = f"Add {names} to" if added else f"Remove {names} from"
        raise UserError(f"Cannot edit {path}. {instruction} {key} there, and try again.") from None


def _edit_yaml(text: str, key: str, added: list[str], removed: list[str]) -> str:
    """Return `text` with `added` prepended to the list at `key` and `removed` deleted, keeping the comments."""
    yaml = YAML()
    yaml.Resolver = _TextResolver
    yaml.Emitter = _SpacedCommentEmitter
    yaml.preserve_quotes = True
    yaml.width = _UNLIMITED_LINE_WIDTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    document = yaml.load(text)
    output = io.StringIO()
    if document is None:  # ruamel.yaml does not keep the comments of an empty document
        document = CommentedMap()
        output.write(text and text.removesuffix("\n") + "\n")
    sequence = _ensure_sequence(document, key)

    # ruamel.yaml attaches the comment lines below an entry to that entry, and `del` would discard them.
    # So an entry of a block sequence is replaced with a marker, whose line is deleted from the output.
    marker = uuid4().hex
    for index in reversed([index for index, entry in enumerate(sequence) if entry in removed]):
        if sequence.fa.flow_style():
            del sequence[index]
        else:
            sequence[index] = marker
    for entry in reversed(added):
        sequence.insert(0, DoubleQuotedScalarString(entry))
    yaml.dump(document, output)
    return re.sub(rf".*{marker}.*\n", "", output.getvalue())


def _ensure_sequence(document: CommentedMap, key: str) -> CommentedSeq:
    """Return the sequence at `key`, nested or dotted. Create it, or wrap a single value, if necessary."""
    mapping = document
    section, _, name = key.rpartition(".")
    if section and key not in document:
        if not document.get(section):
            document[section] = CommentedMap()
        mapping, key = document[section], name
    if not isinstance(value := mapping.get(key), CommentedSeq):
        mapping[key] = CommentedSeq([value] if value else [])
        if value or key in mapping.ca.items:  # stay on the key's line, ahead of the comments that follow it
            mapping[key].fa.set_flow_style()
    sequence: CommentedSeq = mapping[key]
    return sequence


class _SpacedCommentEmitter(RoundTripEmitter):
    """Keeps two spaces before a comment, without which `strict_yaml` rejects it after an unquoted value."""

    def write_comment(self, comment: Any, pre: bool = False) -> None:
        if self.column and not pre:
            comment.start_mark.column = max(comment.start_mark.column, self.column + 2)
        super().write_comment(comment, pre)


class _TextResolver(VersionedResolver):
    """Resolves no numbers, booleans or dates, so that +12025550111 and 0755 are written back unchanged."""

    def add_version_implicit_resolver(self, version: Any, tag: Any, regexp: Any, first: Any) -> None:
        if tag.endswith(":null"):
            super().add_version_implicit_resolver(version, tag, regexp, first)
