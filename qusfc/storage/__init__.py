"""File I/O, JSON documents, the SQLite store and the schemas of stored records."""
