"""Self-contained HTML pages with plots. They need the `report` extra."""
