"""One module for each service. Their libraries are slow to import, so each is imported when it is used."""
