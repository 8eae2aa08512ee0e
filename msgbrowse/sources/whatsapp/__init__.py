"""WhatsApp. The parsers are `text_export` and `wtsexporter`."""
