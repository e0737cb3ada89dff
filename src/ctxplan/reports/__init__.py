"""Reports: records as plain text that is safe to print. Each is a pure function of what it is given."""
