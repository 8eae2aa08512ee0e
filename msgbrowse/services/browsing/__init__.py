"""Read-only services for browsing the archive: conversations, transcripts, attachments and search."""
