"""Telegram Desktop. The parser is `chats`."""
