"""iMessage. The parsers are `db` and `text_export`."""
