"""Every section of `pawl.toml`, and loading them."""
