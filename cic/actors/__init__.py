"""The supervision tree and the actors that own all mutable state."""
