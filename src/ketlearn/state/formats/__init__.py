"""The forms in which labs keep counts. Each reader turns one into `Rows`."""
