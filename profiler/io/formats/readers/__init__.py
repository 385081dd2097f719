"""One module for each format. It registers the `Program`s, `Record`s, `Table`s and `Format`s that
it reads, by listing them in `PROGRAMS`, `RECORDS`, `TABLES` and `FORMATS`."""
