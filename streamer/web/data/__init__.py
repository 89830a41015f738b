"""What the pages and the API show, kept in memory as plain JSON data."""
