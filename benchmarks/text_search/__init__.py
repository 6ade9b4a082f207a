"""The seed's proposer against the `gepa` package, as the search for a prompt note."""
