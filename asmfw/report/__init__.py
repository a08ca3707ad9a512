"""Pages that stand alone, and the pictures in them."""
