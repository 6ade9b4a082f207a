"""The work behind a change's steps, and behind learning from the owner. It knows nothing of Temporal."""
