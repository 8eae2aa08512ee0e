"""A directory of Markdown notes, one per contact, which the user may also edit."""
