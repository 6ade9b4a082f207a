"""Everything that an agent stores, and the operations on it. `store.Store` is the entry point."""
