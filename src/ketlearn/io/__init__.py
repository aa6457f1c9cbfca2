"""Files: tables in, archives and results out."""
