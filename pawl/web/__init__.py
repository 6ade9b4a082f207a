"""The web console and the HTTP API. Both show `views` and act through a `WebService`, so they cannot disagree."""
