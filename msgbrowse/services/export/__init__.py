"""Facts and birthdays as JSON, CSV, Markdown, vCard and iCalendar."""
