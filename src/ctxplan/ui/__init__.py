"""The dashboard, and the same pages as one file. They are drawn on the server, and load nothing from elsewhere."""
