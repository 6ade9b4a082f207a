"""The record on PostgreSQL. Imported only where `database.url` is set, as the driver is slow to import."""
