"""One reader or writer a format: the only code that knows a format's quirks."""
