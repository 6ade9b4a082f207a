"""The bubblewrap backend: Linux namespaces, with no daemon and no image."""
