"""Import export files into stored conversations. The entry point is `run.import_exports`."""
