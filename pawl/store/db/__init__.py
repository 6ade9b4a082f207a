"""The database: connections, tables, migrations and small documents, on SQLite or PostgreSQL."""
