"""Numbers made from masks."""
