"""What has been spent, and what may be."""
