"""Having a model edit a copy of Pawl's own source."""
