"""Methods that label every structure of a scan at once."""
