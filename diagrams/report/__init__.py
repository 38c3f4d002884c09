"""A run as one HTML page that works offline, and as a summary for a notebook."""
