"""Signal. The parsers are `signal_export` and `desktop`."""
