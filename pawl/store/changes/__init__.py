"""Changes to the harness, from request to adoption or rollback."""
