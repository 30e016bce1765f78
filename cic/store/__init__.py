"""Job records on disk, shared by every cic process of one user."""
