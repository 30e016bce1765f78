"""What differs between consult, review and delegate."""
