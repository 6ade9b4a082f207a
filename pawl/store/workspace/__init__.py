"""The folders that sandboxes write, with their snapshots and restore points."""
