"""The web console and the HTTP API. Both show `views` and act through a `Desk`, so they cannot disagree."""
