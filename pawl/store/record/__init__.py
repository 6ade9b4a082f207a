"""The append-only record: its events, hash chains, signatures and artifacts."""
