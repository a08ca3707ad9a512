"""What a plugin is, how plugins are found, and how recipes combine them."""
