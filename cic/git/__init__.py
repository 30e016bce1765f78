"""Git, run so that the user's repository is only read and none of its programs start."""
