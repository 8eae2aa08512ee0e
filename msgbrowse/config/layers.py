"""Read config.yaml and the MSGBROWSE_* variables into values by dotted key, rejecting unknown keys."""

import difflib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError

from msgbrowse.config import strict_yaml
from msgbrowse.errors import UserError

CONFIG_FILE_NAME = "config.yaml"
EXCLUDE_KEY = "journal.exclude_conversations"
GROUPS_KEY = "facts.groups"
OWNER_NAMES_KEY = "owner_names"
LIST_KEYS = (EXCLUDE_KEY, GROUPS_KEY, OWNER_NAMES_KEY)
_ENV_PREFIX = "MSGBROWSE_"
_MAX_FILE_BYTES = 1_000_000


def expand_home(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def read_config_directory(directory: Path, keys: list[str]) -> dict[str, Any]:
    """Return the values of `directory`'s config.yaml, if any. Raise UserError if that file is misnamed."""
    directory = expand_home(directory)
    if (directory / CONFIG_FILE_NAME).exists():
        return read_config_file(directory / CONFIG_FILE_NAME, keys)
    for wrong_name in ("config.yml", "config.yaml.txt"):
        if (directory / wrong_name).exists():
            raise UserError(f"{directory / wrong_name} would be ignored. Rename it to {CONFIG_FILE_NAME}.")
    return {}


def read_config_text(path: Path, errors: str = "strict") -> str:
    """Return the text of a UTF-8 or UTF-16 file, without a byte order mark. `errors` is as in `bytes.decode`."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors)  # YAML specifies the same detection as JSON


def read_config_file(path: Path, keys: list[str]) -> dict[str, Any]:
    """Return the file's non-empty values by dotted key. Raise UserError for a key that is not in `keys`."""
    values: dict[str, Any] = {}
    for key, value in _flatten_sections(_parse_config_file(path), keys):
        if key not in keys:
            name = strict_yaml.redact_key(key)
            if name in keys:
                raise UserError(f"{path}: write a colon and a space after {name}.")
            raise UserError(f"{path}: unknown setting {name}. Did you mean {_find_closest_key(name, keys)}?")
        if key in values:
            raise UserError(f"{path}: {key} is set twice. Keep one.")
        if value is None or value == "":
            continue
        if key in LIST_KEYS and not isinstance(value, list):
            value = [value]
        if key.endswith(("_root", "_dir", "_bundle")):
            if not isinstance(value, str):
                raise UserError(f"{path}: {key} must be one path. Write it on the same line as the key.")
            value = path.parent / expand_home(value)
        values[key] = value
    return values


def _parse_config_file(path: Path) -> dict[str, Any]:
    """Return the YAML mapping in `path`. Raise UserError if the file is unreadable, too large or invalid."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UserError(f"{path} is over 1 MB, the limit for a config file. Check --config.")
        document = strict_yaml.parse_yaml(read_config_text(path)) or {}
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    except strict_yaml.AmbiguousYAMLError as error:
        raise UserError(f"{path}, {error}") from None
    except MarkedYAMLError as error:
        raise UserError(
            f"{path}, line {_find_error_line(error)}: this is not valid YAML. Write `key: value` with plain "
            "spaces, not tabs or no-break spaces, and put a value that contains characters such as # * ! : [ "
            "in single quotes."
        ) from None
    except strict_yaml.PARSE_ERRORS:  # including UnicodeError
        raise UserError(f"{path} is not YAML text. Save it as plain text in UTF-8.") from None
    if not isinstance(document, dict):
        raise UserError(f"{path} must contain settings written as `key: value`, one per line.")
    return document


def _find_error_line(error: MarkedYAMLError) -> int:
    """Return the line number of the mistake. For an unclosed quote or bracket, that is where it opens."""
    is_unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = error.context_mark if is_unclosed else error.problem_mark
    return mark.line + 1 if mark else 1


def _flatten_sections(document: dict[str, Any], keys: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) pairs, skipping empty sections."""
    for key, value in document.items():
        if isinstance(value, dict) and value and key not in keys:
            yield from ((f"{key}.{name}", nested_value) for name, nested_value in value.items())
        elif value or not any(valid_key.startswith(f"{key}.") for valid_key in keys):
            yield key, value


def get_variable_name(key: str) -> str:
    return _ENV_PREFIX + key.upper().replace(".", "_")


def read_environment(keys: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) for each non-empty MSGBROWSE_* variable. Raise UserError for an unknown one."""
    key_by_variable = {get_variable_name(key): key for key in keys}
    for variable, text in os.environ.items():
        if not variable.upper().startswith(_ENV_PREFIX) or not text.strip():
            continue
        key = key_by_variable.get(variable.upper())
        if key is None:
            suggestion = _find_closest_key(variable, list(key_by_variable))
            raise UserError(f"Unknown variable {variable}. Did you mean {suggestion}?")
        yield key, _parse_list(variable, text.strip()) if key in LIST_KEYS else text


def _parse_list(variable: str, text: str) -> Any:
    """Return the entries in the value `text` of `variable`, which is comma-separated or a YAML list."""
    if not text.startswith("["):
        return [name for name in text.split(",") if name.strip()]
    try:
        return list(strict_yaml.parse_yaml(text))
    except (*strict_yaml.PARSE_ERRORS, strict_yaml.AmbiguousYAMLError):
        raise UserError(f'{variable} is not a valid list. Write A,B or ["A", "B"].') from None


def _find_closest_key(key: str, valid_keys: list[str]) -> str:
    """Return the most similar of `valid_keys`, also if `key` has the right name in the wrong section."""

    def compute_similarity(candidate: str) -> float:
        pairs = ((key, candidate), (key.rpartition(".")[2], candidate.rpartition(".")[2]))
        ratio = max(difflib.SequenceMatcher(None, a.lower(), b.lower()).ratio() for a, b in pairs)
        return ratio + candidate.startswith(f"{key}.")

    return max(valid_keys, key=compute_similarity)
