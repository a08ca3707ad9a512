"""The parts of the initializer `follow`. Lengths are in the usual radius of the vessel."""
