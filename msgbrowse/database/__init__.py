"""The SQLite file: connections, migrations, locks, copies and backups."""
