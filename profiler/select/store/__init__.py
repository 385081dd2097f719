"""The results of every run, kept in SQLite in ckprof's home."""
