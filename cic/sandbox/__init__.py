"""What commands can see and reach, and the proof of it."""
