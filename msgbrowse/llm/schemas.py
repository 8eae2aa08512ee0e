"""Builds the JSON schemas that replies are held to."""

from collections.abc import Sequence
from typing import Any


def build_enum_schema(values: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def build_array_schema(key: str, fields: dict[str, Any], **limits: int) -> dict[str, Any]:
    """Return the schema of an array inside an object, the one shape that every server accepts."""
    return _build_object_schema({key: {"type": "array", "items": _build_object_schema(fields), **limits}})


def _build_object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
